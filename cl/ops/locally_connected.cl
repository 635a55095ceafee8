// [local]: a convolution with its own weights at each output position, as in the full YOLOv1.
// No weight is used twice for a picture, so the speed of memory is the limit and tiles cannot help.
// One work-item computes one vector of filters at one pixel.
//
// weights  [position][tap][channel][padded filter]
// biases   [position][padded filter]

#include "common/tensor.cl"

VECTOR_KERNEL void locally_connected(global const stored *x, const Layout in,
                                     global stored *y, const Layout out,
                                     global const stored *weights, global const float *biases,
                                     const int size, const int stride, const int padding)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;

    const int position = site.row * out.width + site.column, filters = padded_channels(out);
    floatv sum = load_floats(biases + position * filters + site.channel);
    for (int tap = 0; tap < size * size; tap++) {
        const int row = site.row * stride - padding + tap / size;
        const int column = site.column * stride - padding + tap % size;
        if (!is_inside(in, row, column))
            continue;
        const int input = address(in, pixel_at(in, site.picture, row, column), 0);
        const int first = (position * size * size + tap) * in.channels * filters + site.channel;
        for (int channel = 0; channel < in.channels; channel++)
            sum = mad((floatv)load_value(x + input + channel),
                      load_vector(weights + first + channel * filters), sum);
    }
    store(y, out, site.pixel, site.channel, sum);
}
