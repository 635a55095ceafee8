// From 8-bit pictures of any size to the network's input, as Darknet does it: bilinear, with the
// corners aligned and no anti-aliasing, on a grey canvas. One work-item computes one pixel.

#include "tensor.cl"
#include "pictures.cl"

INLINE float4 colour_at(global const uchar *pixels, const Picture picture, const int row,
                        const int column, const bool to_grey)
{
    global const uchar *pixel = pixels + 3 * (uint)(row * picture.width + column);
    const int red = pixel[picture.is_bgr ? 2 : 0], green = pixel[1];
    const int blue = pixel[picture.is_bgr ? 0 : 2];
    const int grey = (77 * red + 150 * green + 29 * blue) >> 8;  // as Darknet's decoder has it
    return to_grey ? (float4)grey : (float4)(red, green, blue, 0.0f);
}

VECTOR_KERNEL void resize(global stored *y, const Layout out, global const Picture *pictures)
{
    const Site site = my_site(out, 4);
    if (site.picture >= out.batch)
        return;

    const Picture picture = pictures[site.picture];
    const int row = site.row - picture.top, column = site.column - picture.left;
    float4 colour = 0.5f;
    if ((uint)row < (uint)picture.fitted_height && (uint)column < (uint)picture.fitted_width) {
        global const uchar *pixels = (global const uchar *)pictures + picture.start;
        const bool to_grey = out.channels == 1;
        const float source_y = row * picture.step_y, source_x = column * picture.step_x;
        const int top = min((int)source_y, picture.height - 1);
        const int left = min((int)source_x, picture.width - 1);
        const int bottom = min(top + 1, picture.height - 1);
        const int right = min(left + 1, picture.width - 1);
        const float down = source_y - top, across = source_x - left;

        const float4 upper = (1.0f - across) * colour_at(pixels, picture, top, left, to_grey)
                           + across * colour_at(pixels, picture, top, right, to_grey);
        const float4 lower = (1.0f - across) * colour_at(pixels, picture, bottom, left, to_grey)
                           + across * colour_at(pixels, picture, bottom, right, to_grey);
        colour = ((1.0f - down) * upper + down * lower) * (1.0f / 255.0f);
    }
    store(y, out, site.pixel, 0, colour);
}
