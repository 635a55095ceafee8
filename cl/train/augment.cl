// From 8-bit photos to a training input: crop, turn, flip, colour and the mixing of photos in one
// pass. Blur and noise take two more. The host draws the random numbers, and the noise's seed. One
// work-item computes one pixel.

#include "common/tensor.cl"
#include "train/step.cl"
#include "train/hash.cl"

// One photo's place on the input, and its change of colour.
// kernels/train/augment.py holds the same.
typedef struct {
    uint start;  // bytes into `photos`, where its rows of RGB triples lie
    int width, height;
    float to_x[3], to_y[3];  // the photo's column and row are these times (column, row, 1)
    float mean[3];           // the colour outside the photo
    float hue, saturation, exposure;
} Placement;

// The cut divides the input into four quadrants, each with a photo; without mosaic the first is
// all of it. With mixup the first two photos are averaged; with cutmix the second fills a patch.
typedef struct {
    int cut_x, cut_y, is_mixup;
    int patch_left, patch_top, patch_right, patch_bottom;
    int blur_radius;
    int first_sharp, end_sharp;  // the truths whose boxes are not blurred
    float noise;                 // its deviation
    uint noise_seed;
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
    const bool is_in_patch = site.column >= sample->patch_left && site.column < sample->patch_right
                          && site.row >= sample->patch_top && site.row < sample->patch_bottom;
    float3 colour = photo_colour(photos, &sample->photos[is_in_patch ? 1 : quadrant], site);
    if (sample->is_mixup)
        colour = 0.5f * (colour + photo_colour(photos, &sample->photos[1], site));
    if (out.channels == 1)
        colour = dot(colour, (float3)(77.0f, 150.0f, 29.0f) / 256.0f);
    store(y, out, site.pixel, 0, (float4)(colour, 0.0f));
}

// A tap of the Gaussian, whose deviation follows from its size as in OpenCV.
INLINE float tap_weight(const int offset, const int radius)
{
    const float deviations = offset / (0.3f * radius + 0.5f);
    return exp(-0.5f * deviations * deviations);
}

// Beyond an edge the picture is mirrored, without repeating the edge. The radius is below `size`.
INLINE int reflected(const int place, const int size)
{
    return place < 0 ? -place : min(place, 2 * (size - 1) - place);
}

VECTOR_KERNEL void blur_rows(global const stored *x, const Layout in, global const Sample *samples,
                             global float4 *rows)
{
    const Site site = my_site(in, 4);
    if (site.picture >= in.batch || samples[site.picture].blur_radius == 0)
        return;

    const int radius = samples[site.picture].blur_radius;
    float4 sum = 0.0f;
    float weights = 0.0f;
    for (int offset = -radius; offset <= radius; offset++) {
        const int column = reflected(site.column + offset, in.width);
        const float weight = tap_weight(offset, radius);
        sum += weight * load(x, in, pixel_at(in, site.picture, site.row, column), 0);
        weights += weight;
    }
    rows[site.pixel] = sum / weights;
}

INLINE bool stays_sharp(global const Sample *sample, global const Truth *truths, const Layout t,
                        const Site at)
{
    const float x = (at.column + 0.5f) / t.width, y = (at.row + 0.5f) / t.height;
    for (int n = sample->first_sharp; n < sample->end_sharp; n++)
        if (2.0f * fabs(x - truths[n].x) < truths[n].width
            && 2.0f * fabs(y - truths[n].y) < truths[n].height)
            return true;
    return false;
}

// Normally distributed, by Box and Muller's method.
INLINE float normal_number(const uint seed, const uint place)
{
    const uint first = mixed(mixed(place) ^ seed), second = mixed(first + 0x9e3779b9u);
    return sqrt(-2.0f * log(((first >> 8) + 1) * 0x1p-24f)) * cospi((second >> 8) * 0x1p-23f);
}

// `rows` are blur_rows's.
VECTOR_KERNEL void blur_columns_and_add_noise(global stored *y, const Layout out,
                                              global const Sample *samples,
                                              global const float4 *rows, global const Truth *truths)
{
    const Site site = my_site(out, 4);
    if (site.picture >= out.batch)
        return;

    global const Sample *sample = samples + site.picture;
    const int radius = sample->blur_radius;
    float4 colour = load(y, out, site.pixel, 0);
    if (radius > 0 && !stays_sharp(sample, truths, out, site)) {
        float4 sum = 0.0f;
        float weights = 0.0f;
        for (int offset = -radius; offset <= radius; offset++) {
            const int row = reflected(site.row + offset, out.height);
            const float weight = tap_weight(offset, radius);
            sum += weight * rows[pixel_at(out, site.picture, row, site.column)];
            weights += weight;
        }
        colour = sum / weights;
    }
    if (sample->noise > 0.0f) {
        const uint seed = sample->noise_seed, place = 3 * (site.row * out.width + site.column);
        const float4 noise = (float4)(normal_number(seed, place), normal_number(seed, place + 1),
                                      normal_number(seed, place + 2), 0.0f);
        colour += sample->noise * noise;
    }
    store(y, out, site.pixel, 0, clamp(colour, 0.0f, 1.0f));
}
