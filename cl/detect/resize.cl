// From 8-bit pictures of any size to the network's input, as Darknet does it: bilinear, with the
// corners aligned and no anti-aliasing, on a grey canvas.
//
// WHOLE_ROWS  1 if a work-item computes a row, 0 if one pixel

#include "detect/resize_source.cl"

INLINE float4 colour_at(global const uchar *pixels, const Picture picture, const int row,
                        const int column, const bool to_grey)
{
    const float4 bytes = convert_float4(bytes_at(pixels, picture, row, column));
    const float4 colour = picture.is_bgr ? bytes.zyxw : bytes;
    if (to_grey)  // as Darknet's decoder has it
        return floor((77.0f * colour.x + 150.0f * colour.y + 29.0f * colour.z) * (1.0f / 256.0f));
    return colour;
}

INLINE float4 along_row(global const uchar *pixels, const Picture picture, const int row,
                        const int column, const bool to_grey)
{
    if (picture.width == picture.fitted_width)
        return colour_at(pixels, picture, row, column, to_grey);
    const float source = column * picture.step_x;
    const int left = min((int)source, picture.width - 1), right = min(left + 1, picture.width - 1);
    const float across = source - left;
    return (1.0f - across) * colour_at(pixels, picture, row, left, to_grey)
         + across * colour_at(pixels, picture, row, right, to_grey);
}

INLINE void resize_from(global stored *y, const Layout out, const Site site, const int count,
                        global const uchar *pixels, const Picture picture)
{
    const int row = site.row - picture.top;
    const float source = row * picture.step_y;
    const int top = clamp((int)source, 0, picture.height - 1);
    const int bottom = min(top + 1, picture.height - 1);
    const float down = source - top;

    for (int step = 0; step < count; step++) {
        const int column = site.column + step - picture.left;
        float4 colour = 0.5f;
        if ((uint)row < (uint)picture.fitted_height && (uint)column < (uint)picture.fitted_width) {
            colour = along_row(pixels, picture, top, column, out.channels == 1);
            if (down != 0.0f)
                colour = (1.0f - down) * colour
                       + down * along_row(pixels, picture, bottom, column, out.channels == 1);
            colour *= 1.0f / 255.0f;
        }
        store(y, out, site.pixel + step, 0, colour);
    }
}

VECTOR_KERNEL void resize(global stored *restrict y, const Layout out,
                          global const Picture *restrict pictures)
{
    const int count = WHOLE_ROWS ? out.width : 1;
    const Site site = site_of(out, (int)get_global_id(0) * count, 0);
    if (site.picture >= out.batch)
        return;

    const Picture picture = pictures[site.picture];
    global const uchar *pixels = (global const uchar *)pictures + picture.start;
    // Triples get a loop of their own. Asking at every pixel made a CPU a fifth slower at them.
    if (WHOLE_ROWS && !picture.matrix.luma) {
        Picture triples = picture;
        triples.matrix.luma = 0;
        resize_from(y, out, site, count, pixels, triples);
    } else {
        resize_from(y, out, site, count, pixels, picture);
    }
}
