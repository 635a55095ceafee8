// From 8-bit photos to a training input: crop, turn, flip, colour, mosaic and mixup in one pass.
// The host draws the random numbers. One work-item computes one pixel.

#include "tensor.cl"

// One photo's place on the input, and its change of colour. kernels/augment.py holds the same.
typedef struct {
    uint start;  // bytes into `photos`, where its rows of RGB triples lie
    int width, height;
    float to_x[3], to_y[3];  // the photo's column and row are these times (column, row, 1)
    float mean[3];           // the colour outside the photo
    float hue, saturation, exposure;
} Placement;

// The cut divides the input into four quadrants, each with a photo; without mosaic the first is
// all of it. With mixup the first two photos are averaged.
typedef struct {
    int cut_x, cut_y, is_mixup;
    Placement photos[4];
} Sample;

INLINE float3 colour_at(global const uchar *pixels, global const Placement *photo, const int row,
                        const int column)
{
    const uint y = clamp(row, 0, photo->height - 1), x = clamp(column, 0, photo->width - 1);
    return convert_float3(vload3(y * photo->width + x, pixels));
}

// Through hue, saturation and value and back. The hue wraps around.
INLINE float3 recoloured(const float3 rgb, global const Placement *photo)
{
    const float high = max(rgb.x, max(rgb.y, rgb.z)), range = high - min(rgb.x, min(rgb.y, rgb.z));
    const float sixths = range == 0.0f ? 0.0f
                       : high == rgb.x ? (rgb.y - rgb.z) / range
                       : high == rgb.y ? (rgb.z - rgb.x) / range + 2.0f
                                       : (rgb.x - rgb.y) / range + 4.0f;
    float3 turned = sixths + 6.0f * photo->hue + (float3)(5.0f, 3.0f, 1.0f);
    turned -= 6.0f * floor(turned / 6.0f);
    const float3 lack = clamp(min(turned, 4.0f - turned), 0.0f, 1.0f);
    return clamp(photo->exposure * (high - photo->saturation * range * lack), 0.0f, 1.0f);
}

INLINE float3 photo_colour(global const uchar *photos, global const Placement *photo, const Site at)
{
    const float3 point = (float3)(at.column, at.row, 1.0f);
    const float x = dot(vload3(0, photo->to_x), point), y = dot(vload3(0, photo->to_y), point);
    float3 colour = vload3(0, photo->mean);
    if (x >= -0.5f && x <= photo->width - 0.5f && y >= -0.5f && y <= photo->height - 0.5f) {
        global const uchar *pixels = photos + photo->start;
        const int left = floor(x), top = floor(y);
        const float3 upper = mix(colour_at(pixels, photo, top, left),
                                 colour_at(pixels, photo, top, left + 1), x - left);
        const float3 lower = mix(colour_at(pixels, photo, top + 1, left),
                                 colour_at(pixels, photo, top + 1, left + 1), x - left);
        colour = mix(upper, lower, y - top);
    }
    return recoloured(colour * (1.0f / 255.0f), photo);
}

VECTOR_KERNEL void augment(global stored *y, const Layout out, global const Sample *samples,
                           global const uchar *photos)
{
    const Site site = my_site(out, 4);
    if (site.picture >= out.batch)
        return;

    global const Sample *sample = samples + site.picture;
    const int quadrant = (site.column >= sample->cut_x) + 2 * (site.row >= sample->cut_y);
    float3 colour = photo_colour(photos, &sample->photos[quadrant], site);
    if (sample->is_mixup)
        colour = 0.5f * (colour + photo_colour(photos, &sample->photos[1], site));
    if (out.channels == 1)
        colour = dot(colour, (float3)(77.0f, 150.0f, 29.0f) / 256.0f);
    store(y, out, site.pixel, 0, (float4)(colour, 0.0f));
}
