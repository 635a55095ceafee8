// From 8-bit pictures of any size to the network's input, as OpenCV and Pillow do it. Both put
// pixels' centres at halves and round to bytes, which a network's scores are sensitive to.
//
// WHOLE_ROWS   1 if a work-item computes a row, 0 if one pixel
// ANTIALIASED  1 for Pillow's bilinear filter, 0 for OpenCV's

#include "detect/resize_source.cl"

// The two pixels around a place along one axis, and the second's weight in 2,048ths.
typedef struct {
    int first, second, weight;
} Pair;

// OpenCV finds the place in doubles. `rest` is what a float cannot hold of the step.
INLINE Pair pair_at(const int fitted, const float step, const int length, const int fitted_length)
{
    const float rest = fma(-step, fitted_length, length) / fitted_length, centre = fitted + 0.5f;
    const float source = fma(centre, step, centre * rest - 0.5f), first = floor(source);
    const Pair pair = {max((int)first, 0), min((int)first + 1, length - 1),
                       convert_int_rte((source - first) * 2048.0f)};
    return pair;
}

INLINE int4 along_row(global const uchar *pixels, const Picture picture, const int row,
                      const Pair across)
{
    return (2048 - across.weight) * bytes_at(pixels, picture, row, across.first)
         + across.weight * bytes_at(pixels, picture, row, across.second);
}

// The shifts drop the bits that OpenCV's 16-bit arithmetic drops.
INLINE int4 linear(global const uchar *pixels, const Picture picture, const int row,
                   const int column)
{
    const Pair across = pair_at(column, picture.step_x, picture.width, picture.fitted_width);
    const Pair down = pair_at(row, picture.step_y, picture.height, picture.fitted_height);
    const int4 upper = along_row(pixels, picture, down.first, across) >> 4;
    const int4 lower = along_row(pixels, picture, down.second, across) >> 4;
    return (((2048 - down.weight) * upper >> 16) + (down.weight * lower >> 16) + 2) >> 2;
}

// A triangle over the pixels from `first` to before `end`. It widens as a picture shrinks.
typedef struct {
    float centre, reach;
    int first, end;
} Triangle;

INLINE Triangle triangle_at(const int fitted, const float step, const int length)
{
    const float centre = (fitted + 0.5f) * step, reach = max(step, 1.0f);
    const Triangle triangle = {centre, reach, max((int)(centre - reach + 0.5f), 0),
                               min((int)(centre + reach + 0.5f), length)};
    return triangle;
}

INLINE float height_of(const Triangle triangle, const int pixel)
{
    return max(triangle.reach - fabs(pixel + 0.5f - triangle.centre), 0.0f);
}

// The fourth lane sums the weights.
INLINE float4 rounded_mean(const float4 sums) { return floor(sums / sums.w + 0.5f); }

INLINE int4 antialiased(global const uchar *pixels, const Picture picture, const int row,
                        const int column)
{
    const Triangle across = triangle_at(column, picture.step_x, picture.width);
    const Triangle down = triangle_at(row, picture.step_y, picture.height);
    float4 of_rows = 0.0f;
    for (int y = down.first; y < down.end; y++) {
        float4 of_row = 0.0f;
        for (int x = across.first; x < across.end; x++) {
            const float4 colour = convert_float4(bytes_at(pixels, picture, y, x));
            of_row += height_of(across, x) * (float4)(colour.xyz, 1.0f);
        }
        of_rows += height_of(down, y) * rounded_mean(of_row);
    }
    return convert_int4(rounded_mean(of_rows));
}

VECTOR_KERNEL void resize_bytes(global stored *restrict y, const Layout out,
                                global const Picture *restrict pictures, const float fill,
                                const float scale, const int wants_bgr)
{
    const int count = WHOLE_ROWS ? out.width : 1;
    const Site site = site_of(out, (int)get_global_id(0) * count, 0);
    if (site.picture >= out.batch)
        return;

    const Picture picture = pictures[site.picture];
    global const uchar *pixels = (global const uchar *)pictures + picture.start;
    const bool is_same_size =
        picture.width == picture.fitted_width && picture.height == picture.fitted_height;
    const int row = site.row - picture.top;

    for (int step = 0; step < count; step++) {
        const int column = site.column + step - picture.left;
        float4 colour = fill;
        if ((uint)row < (uint)picture.fitted_height && (uint)column < (uint)picture.fitted_width) {
            int4 bytes = is_same_size ? bytes_at(pixels, picture, row, column)
                       : ANTIALIASED  ? antialiased(pixels, picture, row, column)
                                      : linear(pixels, picture, row, column);
            bytes = picture.is_bgr != wants_bgr ? bytes.zyxw : bytes;
            if (out.channels == 1)
                bytes = (299 * bytes.x + 587 * bytes.y + 114 * bytes.z + 500) / 1000;
            colour = convert_float4(bytes);
        }
        store(y, out, site.pixel + step, 0, scale * colour);
    }
}
