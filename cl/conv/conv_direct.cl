// The convolutions whose sums are too short for a GEMM: depthwise ones, and a first layer.
//
// A work-item computes one of sliding.cl's runs, and neighbouring items take neighbouring filters.
//
// WHOLE_ROWS  1 if it goes on to the end of its row, which spares a CPU the addressing

#include "conv/sliding.cl"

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
        sum_run(sums, bias, x, in, patch, weights, padded_channels(out));
        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p++)
            if (run.column + p < out.width)
                epilogue(output, run.pixel + p, run.channel, sums[p]);
        run.column += ITEM_PIXELS;
        run.pixel += ITEM_PIXELS;
    } while (WHOLE_ROWS && run.column < out.width);
}
