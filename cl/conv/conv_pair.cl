// A depthwise convolution and the 1x1 convolution after it, for CPUs. The map between them is the
// largest in a mobile network; here a run of it at a time stays in the nearest cache.
//
// One work-item computes every filter for one of sliding.cl's runs. The window's constants are the
// depthwise layer's, and the epilogue is the 1x1 layer's.
//
// weights  [panel][padded channel][filter in the panel], as conv_blocked.cl's
//
// ITEM_VECTORS          vectors of filters in a panel
// MOST_CHANNELS         room for the map between the two
// DEPTHWISE_ACTIVATION  a function of activations.cl

#include "conv/sliding.cl"

#define PANEL (ITEM_VECTORS * WIDTH)

typedef union {
    floatv vectors[RUN_PIXELS][MOST_CHANNELS / WIDTH];
    float values[RUN_PIXELS][MOST_CHANNELS];
} Between;

VECTOR_KERNEL void convolve_pair(CONVOLUTION_ARGUMENTS, global const stored *restrict taps,
                                 global const float *restrict depthwise_biases)
{
    Layout runs = out;
    runs.width = divide_up(out.width, RUN_PIXELS);
    const Site run = site_of(runs, get_global_id(0), 0);
    if (run.picture >= out.batch)
        return;

    const int channels = padded_channels(in), filters = padded_channels(out);
    const int column = run.column * RUN_PIXELS;
    const Patch patch = patch_at(WINDOW, in, run.picture, run.row, column);
    Between between;
    for (int channel = 0; channel < channels; channel += WIDTH) {
        floatv sums[RUN_PIXELS];
        sum_run(sums, load_floats(depthwise_biases + channel), x + channel, in, patch,
                taps + channel, channels);
        #pragma unroll
        for (int p = 0; p < RUN_PIXELS; p++)
            between.vectors[p][channel / WIDTH] = DEPTHWISE_ACTIVATION(sums[p]);
    }

    const Output output = OUTPUT_FROM_ARGUMENTS;
    const int pixel = pixel_at(out, run.picture, run.row, column);
    for (int first_filter = 0; first_filter < filters; first_filter += PANEL) {
        floatv sums[RUN_PIXELS][ITEM_VECTORS];
        #pragma unroll
        for (int s = 0; s < RUN_PIXELS * ITEM_VECTORS; s++)
            sums[s / ITEM_VECTORS][s % ITEM_VECTORS] = 0.0f;
        #pragma unroll 4
        for (int channel = 0; channel < channels; channel++, weights += PANEL) {
            floatv row[ITEM_VECTORS];
            #pragma unroll
            for (int v = 0; v < ITEM_VECTORS; v++)
                row[v] = load_vector(weights + v * WIDTH);
            #pragma unroll
            for (int s = 0; s < RUN_PIXELS * ITEM_VECTORS; s++) {
                const int p = s / ITEM_VECTORS, v = s % ITEM_VECTORS;
                sums[p][v] = mad((floatv)between.values[p][channel], row[v], sums[p][v]);
            }
        }
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++) {
            const int filter = first_filter + v * WIDTH;
            if (filter >= filters)
                continue;
            floatv values[RUN_PIXELS];
            #pragma unroll
            for (int p = 0; p < RUN_PIXELS; p++)
                values[p] = sums[p][v] + load_floats(biases + filter);
            epilogue_of_run(output, pixel, filter, values, RUN_PIXELS, out.width - column);
        }
    }
}
