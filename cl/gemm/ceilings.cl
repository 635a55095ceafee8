// Kernels that do nothing but one thing, to measure how fast a device can do it.
//
// CHAINS       independent sums in each work-item, enough to hide the latency of one
// GROUP_ITEMS, USE_PTX  as in warp_matrix.cl; without PTX there is no third kernel

#include "common/tensor.cl"

VECTOR_KERNEL void copy_memory(global const float *restrict from, global float *restrict to)
{
    const int at = (int)get_global_id(0) * WIDTH;
    store_floats(load_floats(from + at), to + at);
}

// `factor` is an argument and the result is stored, so that the compiler can skip nothing.
VECTOR_KERNEL void multiply_add(global float *result, const int rounds, const float factor)
{
    const int item = get_global_id(0);
    floatv sums[CHAINS], total = 0.0f;
    #pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = JOIN(convert_float, WIDTH)(LANES + (item + WIDTH * chain));
    #pragma unroll 4
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
            sums[chain] = mad(sums[chain], factor, factor);
    #pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain];
    store_floats(total, result + item * WIDTH);
}

#if USE_PTX
#include "gemm/warp_matrix.cl"

kernel void multiply_matrices(global float *result, const int rounds, const float factor)
{
    const Fragment halves = (Fragment)as_uint(factor);
    Sums sums[CHAINS];
    float4 total = 0.0f;
    #pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        sums[chain].upper = sums[chain].lower = (float)chain;
    for (int round = 0; round < rounds; round++)
        #pragma unroll
        for (int chain = 0; chain < CHAINS; chain++)
            multiply_fragments(&sums[chain], halves, halves, 0);
    #pragma unroll
    for (int chain = 0; chain < CHAINS; chain++)
        total += sums[chain].upper + sums[chain].lower;
    vstore4(total, get_global_id(0), result);
}
#endif
