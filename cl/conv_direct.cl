// The convolutions whose sums are too short for a GEMM: depthwise ones, and a first layer.
//
// One work-item computes one vector of filters for a run of ITEM_PIXELS pixels in a row. Their
// windows overlap, so it loads each input row's span once and slides over it in registers.
// Neighbouring items take neighbouring filters.
//
// weights  [tap][channel][padded filter]; depthwise, there is one channel
//
// ITEM_PIXELS  output pixels in a run
// CHANNELS     input channels that each filter reads: 1 if depthwise, otherwise all, at most 4

#include "convolution.cl"

#define SPAN ((ITEM_PIXELS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION + 1)

// The first pixel of this work-item's run.
INLINE Site my_run(const Layout out)
{
    Layout runs = out;
    runs.width = divide_up(out.width, ITEM_PIXELS);
    Site site = my_site(runs, WIDTH);
    site.column *= ITEM_PIXELS;
    site.pixel = pixel_at(out, site.picture, site.row, site.column);
    return site;
}

INLINE void start_run(floatv sums[ITEM_PIXELS], global const float *biases, const Site run)
{
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        sums[p] = load_floats(biases + run.channel);
}

INLINE void store_run(const Output output, const Site run, const floatv sums[ITEM_PIXELS])
{
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        if (run.column + p < output.out.width)
            store_step(output, run.pixel + p, run.channel, sums[p]);
}

VECTOR_KERNEL void convolve_depthwise(CONVOLUTION_ARGUMENTS)
{
    const Site run = my_run(out);
    if (run.picture >= out.batch)
        return;

    const Patch patch = patch_at(in, run.picture, run.row, run.column);
    floatv sums[ITEM_PIXELS];
    start_run(sums, biases, run);
    x += run.channel;
    weights += run.channel;

    for (int down = 0; down < SIZE_Y * DILATION; down += DILATION) {
        floatv span[SPAN];
        #pragma unroll
        for (int across = 0; across < SPAN; across++) {
            span[across] = 0.0f;
            if (is_inside(in, patch.row + down, patch.column + across))
                span[across] = load_vector(x + (patch.address + patch_offset(in, down, across)));
        }
        #pragma unroll
        for (int tap = 0; tap < SIZE_X; tap++, weights += padded_channels(out)) {
            const floatv weight = load_vector(weights);
            #pragma unroll
            for (int p = 0; p < ITEM_PIXELS; p++)
                sums[p] = mad(span[p * STRIDE_X + tap * DILATION], weight, sums[p]);
        }
    }

    const Output output = OUTPUT_FROM_ARGUMENTS;
    store_run(output, run, sums);
}

INLINE float lane(const float4 v, const int index)
{
    return index == 0 ? v.x : index == 1 ? v.y : index == 2 ? v.z : v.w;
}

VECTOR_KERNEL void convolve_few_channels(CONVOLUTION_ARGUMENTS)
{
    const Site run = my_run(out);
    if (run.picture >= out.batch)
        return;

    const Patch patch = patch_at(in, run.picture, run.row, run.column);
    floatv sums[ITEM_PIXELS];
    start_run(sums, biases, run);
    weights += run.channel;

    for (int down = 0; down < SIZE_Y * DILATION; down += DILATION) {
        float4 span[SPAN];
        #pragma unroll
        for (int across = 0; across < SPAN; across++) {
            span[across] = 0.0f;
            if (is_inside(in, patch.row + down, patch.column + across))
                span[across] = load_quad(x + (patch.address + patch_offset(in, down, across)));
        }
        #pragma unroll
        for (int tap = 0; tap < SIZE_X; tap++)
            #pragma unroll
            for (int channel = 0; channel < CHANNELS; channel++, weights += padded_channels(out)) {
                const floatv weight = load_vector(weights);
                #pragma unroll
                for (int p = 0; p < ITEM_PIXELS; p++) {
                    const floatv input = lane(span[p * STRIDE_X + tap * DILATION], channel);
                    sums[p] = mad(input, weight, sums[p]);
                }
            }
    }

    const Output output = OUTPUT_FROM_ARGUMENTS;
    store_run(output, run, sums);
}
