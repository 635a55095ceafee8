// Operations that move whole pixels: pooling, upsampling, cropping and copying.
// One work-item computes one vector of channels of one output pixel.

#include "tensor.cl"

typedef struct {
    int size_y, size_x, stride_y, stride_x, padding_y, padding_x;
} Window;

// The cells of a window that lie inside the map. Darknet ignores the others; they are not zeros.
typedef struct {
    int top, bottom, left, right;
} Cells;

INLINE Cells cells_under(const Window window, const Site site, const Layout in)
{
    const int top = site.row * window.stride_y - window.padding_y;
    const int left = site.column * window.stride_x - window.padding_x;
    const Cells cells = {max(top, 0), min(top + window.size_y, in.height),
                         max(left, 0), min(left + window.size_x, in.width)};
    return cells;
}

VECTOR_KERNEL void pool_max(global const stored *x, const Layout in,
                            global stored *y, const Layout out, const Window window)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;

    const Cells cells = cells_under(window, site, in);
    floatv largest = -FLT_MAX;
    for (int row = cells.top; row < cells.bottom; row++)
        for (int column = cells.left; column < cells.right; column++) {
            const int pixel = pixel_at(in, site.picture, row, column);
            largest = max(largest, load(x, in, pixel, site.channel));
        }
    store(y, out, site.pixel, site.channel, largest);
}

VECTOR_KERNEL void pool_sum(global const stored *x, const Layout in,
                            global stored *y, const Layout out, const Window window,
                            const float scale, const int take_mean)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;

    const Cells cells = cells_under(window, site, in);
    floatv sum = 0.0f;
    for (int row = cells.top; row < cells.bottom; row++)
        for (int column = cells.left; column < cells.right; column++)
            sum += load(x, in, pixel_at(in, site.picture, row, column), site.channel);
    const int count = (cells.bottom - cells.top) * (cells.right - cells.left);
    store(y, out, site.pixel, site.channel, sum * (take_mean ? scale / count : scale));
}

VECTOR_KERNEL void upsample_nearest(global const stored *x, const Layout in,
                                    global stored *y, const Layout out,
                                    const int stride, const float scale)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const int pixel = pixel_at(in, site.picture, site.row / stride, site.column / stride);
    store(y, out, site.pixel, site.channel, scale * load(x, in, pixel, site.channel));
}

// With equal sizes, a scale of 1 and no shift, this is a copy.
VECTOR_KERNEL void crop_centre(global const stored *x, const Layout in,
                               global stored *y, const Layout out,
                               const float scale, const float shift)
{
    const Site site = my_site(out, WIDTH);
    if (site.picture >= out.batch)
        return;
    const int pixel = pixel_at(in, site.picture, site.row + (in.height - out.height) / 2,
                               site.column + (in.width - out.width) / 2);
    store(y, out, site.pixel, site.channel, scale * load(x, in, pixel, site.channel) + shift);
}
