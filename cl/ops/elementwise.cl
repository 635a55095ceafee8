// Operations whose output has a value for each value of `x`. One work-item computes one vector.
// At inference most batch norms, activations and shortcuts are fused into a convolution instead.
//
// ACTIVATION, SLOPE  a function of activations.cl, and its derivative

#include "common/tensor.cl"
#include "common/activations.cl"

VECTOR_KERNEL void apply_activation(global const stored *x, const Layout in,
                                    global stored *y, const Layout out)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const floatv value = load(x, in, site.pixel, site.channel);
    store(y, out, site.pixel, site.channel, ACTIVATION(value));
}

// factors  [2][padded channel]: the scales, then the shifts
VECTOR_KERNEL void scale_and_shift(global const stored *x, const Layout in,
                                   global stored *y, const Layout out, global const float *factors)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const floatv scale = load_floats(factors + site.channel);
    const floatv shift = load_floats(factors + padded_channels(out) + site.channel);
    const floatv value = load(x, in, site.pixel, site.channel);
    store(y, out, site.pixel, site.channel, mad(value, scale, shift));
}

// [shortcut]. A larger source is sampled. A smaller one lands only on every n-th row and column.
// factors  [2][padded channel]: for x, then for the source
VECTOR_KERNEL void add_source(global const stored *x, const Layout in,
                              global const stored *source, const Layout from,
                              global stored *y, const Layout out, global const float *factors)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;

    floatv value = load(x, in, site.pixel, site.channel);
    const int sample = max(from.width / out.width, 1), spread = max(out.width / from.width, 1);
    if (site.row % spread == 0 && site.column % spread == 0) {
        value *= load_floats(factors + site.channel);
        if (site.channel < from.channels) {
            const int pixel = pixel_at(from, site.picture, site.row / spread * sample,
                                       site.column / spread * sample);
            const floatv factor = load_floats(factors + padded_channels(out) + site.channel);
            value = mad(load(source, from, pixel, site.channel), factor, value);
        }
    }
    store(y, out, site.pixel, site.channel, value);
}

// [sam] and [scale_channels]. A factor with one pixel or one channel is broadcast.
VECTOR_KERNEL void multiply(global const stored *x, const Layout in,
                            global const stored *factors, const Layout by,
                            global stored *y, const Layout out)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const int pixel = by.height * by.width == 1 ? site.picture : site.pixel;
    const floatv factor = by.channels == 1 ? (floatv)load_value(factors + address(by, pixel, 0))
                                           : load(factors, by, pixel, site.channel);
    store(y, out, site.pixel, site.channel, load(x, in, site.pixel, site.channel) * factor);
}

VECTOR_KERNEL void activation_gradient(global const stored *dy, const Layout from,
                                       global const stored *x, const Layout in,
                                       global stored *dx, const Layout out)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const floatv slope = SLOPE(load(x, in, site.pixel, site.channel));
    store(dx, out, site.pixel, site.channel, load(dy, from, site.pixel, site.channel) * slope);
}

VECTOR_KERNEL void fill_with_zeros(global stored *y, const Layout out)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture < out.batch)
        store(y, out, site.pixel, site.channel, 0.0f);
}
