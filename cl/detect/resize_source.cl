// One pixel of an uploaded picture, as bytes. The picture is rows of RGB or BGR triples, or a
// video's three planes, one after another and without gaps:
//
//     y [height][width]    u [height / 2][width / 2]    v [height / 2][width / 2]

#include "common/tensor.cl"
#include "common/pictures.cl"

// FFmpeg's arithmetic on x86, to the bit, so that a frame has the boxes that its RGB would have:
// four pixels share one u and v, samples are in eighths, and each product is rounded down.
INLINE int4 converted(const ColourMatrix matrix, const int y, const int u, const int v)
{
    const int4 of_u = (int4)(0, matrix.green_u, matrix.blue_u, 0) * (8 * (u - 128)) >> 16;
    const int4 of_v = (int4)(matrix.red_v, matrix.green_v, 0, 0) * (8 * (v - 128)) >> 16;
    const int4 colour = (matrix.luma * 8 * (y - matrix.black) >> 16) + of_u + of_v;
    return clamp(colour, (int4)0, (int4)255);
}

// The fourth lane means nothing, and is never stored. With triples it is the next pixel's, or the
// upload's spare byte.
INLINE int4 bytes_at(global const uchar *pixels, const Picture picture, const int row,
                     const int column)
{
    const uint before = row * picture.width;
    if (!picture.matrix.luma)
        return convert_int4(vload4(0, pixels + 3 * before + 3 * column));
    const uint area = picture.width * picture.height;
    const uint u = area + (row >> 1) * (picture.width >> 1) + (column >> 1);
    return converted(picture.matrix, pixels[before + column], pixels[u], pixels[u + area / 4]);
}
