// Convolution for CPUs, Xeon Phi and mobile GPUs: an implicit GEMM in registers.
//
// One work-item computes ITEM_PIXELS pixels by one panel of ITEM_VECTORS * WIDTH filters. At each
// term it loads the panel's weights as vectors and multiplies them by one input value per pixel.
// There are no barriers and no local memory; the caches do the tiling.
//
// weights  [group][panel][tap][padded channel][filter in the panel], read once from start to end
// zeros    one pixel of zeros. Taps outside the map point here, which spares the loop a test.
// launch   dimension 0: blocks of pixels, so that a panel stays in the cache while it is in use
//          dimension 1: panels
//          dimension 2: the convolution's groups
//
// ITEM_PIXELS, ITEM_VECTORS  the block of sums. With one row of weights it fills the registers.
// LOAD_CHANNELS              of a pixel in one load: 1 for CPUs, which broadcast from memory, or 4
// GROUPS                     the convolution's groups, each with whole vectors of filters

#include "conv/convolution.cl"

#define PANEL (ITEM_VECTORS * WIDTH)

// Where `c` is unrolled, the four calls share one load.
INLINE float input_value(global const stored *from, const int c)
{
    return LOAD_CHANNELS == 1 ? load_value(from) : lane_of(load_quad(from), c);
}

VECTOR_KERNEL void convolve_blocked(CONVOLUTION_ARGUMENTS, global const stored *restrict zeros)
{
    const int first_pixel = get_global_id(0) * ITEM_PIXELS;
    const int panel = get_global_id(1), group = get_global_id(2);
    const int channels = padded_channels(in) / GROUPS, filters = padded_channels(out) / GROUPS;
    if (first_pixel >= pixel_count(out))
        return;

    const int panel_index = group * divide_up(filters, PANEL) + panel;
    const int first_filter = group * filters + panel * PANEL;
    x += group * channels;
    weights += panel_index * TAPS * channels * PANEL;

    Patch patches[ITEM_PIXELS];
    floatv sums[ITEM_PIXELS][ITEM_VECTORS];
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++) {
        patches[p] = patch_of(WINDOW, in, out, first_pixel + p);
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++)
            sums[p][v] = 0.0f;
    }

    #pragma unroll 1
    for (int tap = 0; tap < TAPS; tap++) {
        const int down = tap / SIZE_X * DILATION, across = tap % SIZE_X * DILATION;
        global const stored *inputs[ITEM_PIXELS];
        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p++)
            inputs[p] = patch_covers(WINDOW, patches[p], in, down, across)
                      ? x + (patches[p].address + patch_offset(in, down, across)) : zeros;

        for (int channel = 0; channel < channels; channel += LOAD_CHANNELS) {
            #pragma unroll
            for (int c = 0; c < LOAD_CHANNELS; c++, weights += PANEL) {
                floatv row[ITEM_VECTORS];
                #pragma unroll
                for (int v = 0; v < ITEM_VECTORS; v++)
                    row[v] = load_vector(weights + v * WIDTH);
                #pragma unroll
                for (int p = 0; p < ITEM_PIXELS; p++) {
                    const floatv input = input_value(inputs[p] + channel, c);
                    #pragma unroll
                    for (int v = 0; v < ITEM_VECTORS; v++)
                        sums[p][v] = mad(input, row[v], sums[p][v]);
                }
            }
        }
    }

    const Output output = OUTPUT_FROM_ARGUMENTS;
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++) {
            const int filter = first_filter + v * WIDTH;
            if (first_pixel + p < pixel_count(out) && panel * PANEL + v * WIDTH < filters)
                epilogue(output, first_pixel + p, filter,
                         sums[p][v] + load_floats(biases + filter));
        }
}
