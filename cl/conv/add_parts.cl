// The store step alone, for conv_pipelined.cl.

#include "conv/epilogue.cl"
#include "conv/split_sum.cl"
