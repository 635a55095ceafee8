// Operations that move single values between channels, so vectors cannot help.
// One work-item writes one value, padding included.

#include "common/tensor.cl"

INLINE int index_in_planes(const Layout t, const Site site)
{
    return (site.channel * t.height + site.row) * t.width + site.column;
}

// Writes a padding value if the site is one, and says whether the work-item is then finished.
INLINE bool is_beyond(global stored *y, const Layout out, const Site site)
{
    if (site.picture < out.batch && site.channel >= out.channels)
        store_value(0.0f, y + address(out, site.pixel, site.channel));
    return site.picture >= out.batch || site.channel >= out.channels;
}

// From NCHW. A `picture_stride` of 0 gives every picture the same values.
kernel void from_planes(global stored *y, const Layout out,
                        global const float *planes, const int picture_stride)
{
    const Site site = my_site(out, 1);
    if (is_beyond(y, out, site))
        return;
    const int index = site.picture * picture_stride + index_in_planes(out, site);
    store_value(planes[index], y + address(out, site.pixel, site.channel));
}

// To NCHW.
kernel void to_planes(global const stored *x, const Layout in, global float *planes)
{
    const int item = get_global_id(0), size = in.channels * in.height * in.width;
    if (item < in.batch * size)
        planes[item] = load_value(x + address_in_planes(in, item / size, item % size));
}

// A part of a route that does not fall on whole vectors. `written` counts the channels to copy
// and, if they are the route's last, its padding.
kernel void copy_channels(global const stored *x, const Layout in, global stored *y,
                          const Layout out, const int source_start, const int target_start,
                          const int written)
{
    const int item = get_global_id(0), channel = item % written;
    const Site site = site_of(out, item / written, target_start + channel);
    if (is_beyond(y, out, site))
        return;
    store_value(load_value(x + address(in, site.pixel, source_start + channel)),
                y + address(out, site.pixel, site.channel));
}

// [maxpool] with maxpool_depth=1.
kernel void depth_max(global const stored *x, const Layout in, global stored *y, const Layout out)
{
    const Site site = my_site(out, 1);
    if (is_beyond(y, out, site))
        return;
    float largest = -FLT_MAX;
    for (int channel = site.channel; channel < in.channels; channel += out.channels)
        largest = max(largest, load_value(x + address(in, site.pixel, channel)));
    store_value(largest, y + address(out, site.pixel, site.channel));
}

// [reorg3d]: y[(dy * stride + dx) * channels + c][i][j] = x[c][i * stride + dy][j * stride + dx].
// Returns where in x, as CHW, a value of y comes from.
INLINE int space_to_depth_source(const int channels, const int height, const int width,
                                 const int stride, const int y_index)
{
    const int columns = width / stride, rows = height / stride;
    const int j = y_index % columns, i = y_index / columns % rows;
    const int plane = y_index / (columns * rows), c = plane % channels, cell = plane / channels;
    return (c * height + i * stride + cell / stride) * width + j * stride + cell % stride;
}

// YOLOv2's [reorg] is the same formula applied to an input that is misread as having fewer channels
// and a larger map (`misread` is then the stride). Its trained weights depend on that scramble.
kernel void space_to_depth(global const stored *x, const Layout in, global stored *y,
                           const Layout out, const int stride, const int misread)
{
    const Site site = my_site(out, 1);
    if (is_beyond(y, out, site))
        return;
    const int channels = in.channels / (misread * misread), index = index_in_planes(out, site);
    const int source =
        space_to_depth_source(channels, in.height * misread, in.width * misread, stride, index);
    store_value(load_value(x + address_in_planes(in, site.picture, source)),
                y + address(out, site.pixel, site.channel));
}

// The reverse of both, and so their gradient too.
kernel void depth_to_space(global const stored *x, const Layout in, global stored *y,
                           const Layout out, const int stride, const int misread)
{
    const Site site = my_site(out, 1);
    if (is_beyond(y, out, site))
        return;
    const int index = index_in_planes(out, site), channels = out.channels / (misread * misread);
    const int width = out.width * misread, height = out.height * misread;
    const int column = index % width, row = index / width % height, c = index / (width * height);
    const int plane = (row % stride * stride + column % stride) * channels + c;
    const int line = plane * (height / stride) + row / stride;
    const int source = line * (width / stride) + column / stride;
    store_value(load_value(x + address_in_planes(in, site.picture, source)),
                y + address(out, site.pixel, site.channel));
}

// It goes to the first channel that holds the maximum.
kernel void depth_max_gradient(global const stored *dy, const Layout from, global const stored *x,
                               const Layout in, global stored *dx, const Layout out)
{
    const Site site = my_site(out, 1);
    if (is_beyond(dx, out, site))
        return;
    x += address(in, site.pixel, 0);
    const int group = site.channel % from.channels;
    int chosen = group;
    for (int channel = group; channel < in.channels; channel += from.channels)
        chosen = load_value(x + channel) > load_value(x + chosen) ? channel : chosen;
    const float gradient = load_value(dy + address(from, site.pixel, group));
    store_value(chosen == site.channel ? gradient : 0.0f,
                dx + address(out, site.pixel, site.channel));
}
