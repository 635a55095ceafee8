// The convolutions whose sums are too short for a GEMM: depthwise ones, and a first layer.
//
// A work-item computes one vector of filters for a run of ITEM_PIXELS pixels in a row. Their
// windows overlap, so it loads each input row's span once and slides over it in registers.
// Neighbouring items take neighbouring filters.
//
// weights  [tap][channel][padded filter]; depthwise, there is one channel
//
// ITEM_PIXELS   output pixels in a run
// WHOLE_ROWS    1 if a work-item goes on to the end of its row, which spares a CPU the addressing
// IS_DEPTHWISE  1 if each filter reads its own channel, 0 if it reads all
// CHANNELS      input channels that each filter reads, at most 4

#include "convolution.cl"

#define SPAN ((ITEM_PIXELS - 1) * STRIDE_X + (SIZE_X - 1) * DILATION + 1)
// A GPU would wait for memory at each of a depthwise window's short rows.
#if IS_DEPTHWISE && !WHOLE_ROWS
#define ROWS_AT_ONCE SIZE_Y
#else
#define ROWS_AT_ONCE 1
#endif

// What a vector of filters needs of one input pixel.
#if IS_DEPTHWISE
typedef floatv Input;
#define load_input load_vector
INLINE floatv for_filters(const Input input, const int channel) { return input; }
#else
typedef float4 Input;
#define load_input load_quad
INLINE floatv for_filters(const Input input, const int channel)
{
    return channel == 0 ? input.x : channel == 1 ? input.y : channel == 2 ? input.z : input.w;
}
#endif

// The first pixel of this work-item's first run.
INLINE Site my_run(const Layout out)
{
    Layout runs = out;
    runs.width = WHOLE_ROWS ? 1 : divide_up(out.width, ITEM_PIXELS);
    Site site = my_site(runs, WIDTH);
    site.column *= ITEM_PIXELS;
    site.pixel = pixel_at(out, site.picture, site.row, site.column);
    return site;
}

// `is_inner` is a constant where this is inlined: then the span is known to lie within the row.
INLINE void add_window(floatv sums[ITEM_PIXELS], global const stored *x, const Layout in,
                       const Patch patch, global const stored *weights, const int filters,
                       const bool is_inner)
{
    #pragma unroll ROWS_AT_ONCE
    for (int tap_row = 0; tap_row < SIZE_Y; tap_row++) {
        const int down = tap_row * DILATION;
        if (ROWS_AT_ONCE == 1 && !is_inside(in, patch.row + down, 0))
            continue;
        global const stored *row = x + (patch.address + patch_offset(in, down, 0));
        Input span[SPAN];
        #pragma unroll
        for (int across = 0; across < SPAN; across++) {
            span[across] = 0.0f;
            if (is_inner || is_inside(in, patch.row + down, patch.column + across))
                span[across] = load_input(row + across * in.pixel_stride);
        }
        #pragma unroll
        for (int term = 0; term < SIZE_X * CHANNELS; term++) {
            const int tap = term / CHANNELS, channel = term % CHANNELS;
            const floatv weight =
                load_vector(weights + (tap_row * SIZE_X * CHANNELS + term) * filters);
            #pragma unroll
            for (int p = 0; p < ITEM_PIXELS; p++)
                sums[p] = mad(for_filters(span[p * STRIDE_X + tap * DILATION], channel), weight,
                              sums[p]);
        }
    }
}

VECTOR_KERNEL void convolve_direct(CONVOLUTION_ARGUMENTS)
{
    Site run = my_run(out);
    if (run.picture >= out.batch)
        return;

    const Output output = OUTPUT_FROM_ARGUMENTS;
    const floatv bias = load_floats(biases + run.channel);
    x += IS_DEPTHWISE ? run.channel : 0;
    weights += run.channel;
    do {
        const Patch patch = patch_at(in, run.picture, run.row, run.column);
        floatv sums[ITEM_PIXELS];
        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p++)
            sums[p] = bias;
        // A GPU's neighbouring items would take both branches.
        if (WHOLE_ROWS && patch.column >= 0 && patch.column + SPAN <= in.width)
            add_window(sums, x, in, patch, weights, padded_channels(out), true);
        else
            add_window(sums, x, in, patch, weights, padded_channels(out), false);
        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p++)
            if (run.column + p < out.width)
                store_step(output, run.pixel + p, run.channel, sums[p]);
        run.column += ITEM_PIXELS;
        run.pixel += ITEM_PIXELS;
    } while (WHOLE_ROWS && run.column < out.width);
}
