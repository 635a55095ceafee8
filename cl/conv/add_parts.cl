// The epilogue alone, for conv_pipelined.cl.

#include "conv/epilogue.cl"
#include "conv/split_sum.cl"
