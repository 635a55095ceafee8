// The convolutions whose sums are too short for a GEMM: depthwise ones, and a first layer.
//
// A work-item computes one of sliding.cl's runs, and neighbouring items take neighbouring filters.
//
// WHOLE_ROWS  1 if it goes on to the end of its row, which spares a CPU the addressing

#include "conv/sliding.cl"

// The first pixel of a work-item's first run.
INLINE Site run_of_item(const Layout out, const uint item)
{
    Layout runs = out;
    runs.width = WHOLE_ROWS ? 1 : divide_up(out.width, RUN_PIXELS);
    Site site = site_of_item(runs, WIDTH, item);
    site.column *= RUN_PIXELS;
    site.pixel = pixel_at(out, site.picture, site.row, site.column);
    return site;
}

INLINE void convolve_run(const Convolution conv, Site run)
{
    const Layout out = conv.to.out;
    if (run.picture >= out.batch)
        return;

    const floatv bias = load_floats(conv.biases + run.channel);
    global const stored *x = conv.x + (IS_DEPTHWISE ? run.channel : 0);
    do {
        const Patch patch = patch_at(WINDOW, conv.in, run.picture, run.row, run.column);
        floatv sums[RUN_PIXELS];
        sum_run(sums, bias, x, conv.in, patch, conv.weights + run.channel, padded_channels(out));
        if (IS_SERIAL)  // a GPU overlaps its work-items instead
            epilogue_of_run(conv.to, run.pixel, run.channel, sums, RUN_PIXELS,
                            out.width - run.column);
        #pragma unroll
        for (int p = 0; !IS_SERIAL && p < RUN_PIXELS; p++)
            if (run.column + p < out.width)
                epilogue(conv.to, run.pixel + p, run.channel, sums[p]);
        run.column += RUN_PIXELS;
        run.pixel += RUN_PIXELS;
    } while (WHOLE_ROWS && run.column < out.width);
}

VECTOR_KERNEL void convolve_direct(CONVOLUTION_ARGUMENTS)
{
    const Convolution conv = CONVOLUTION_FROM_ARGUMENTS;
    convolve_run(conv, run_of_item(out, get_global_id(0)));
}
