// Masks, in two steps. `mix_prototypes` runs with every detection, and gives each box a small map
// of logits. `draw_masks` runs only when a mask is used, and keeps the pixels where that map,
// enlarged to the picture, is above 0.
//
// Enlarging is bilinear, and happens twice. First each cell becomes `fineness` fine cells a side,
// so that the letterbox's margin ends at a whole one. The rest is then stretched over the picture.
//
// launch  dimension 0: work-items that share a mask; dimension 1: masks

#include "common/tensor.cl"

// One mask along x or y. kernels/detect/masks.py holds the same records.
typedef struct {
    int first_cell, cells;    // of the prototypes, that its logits cover
    int first_fine, fines;    // that the picture covers
    int length;               // of the picture
    int first_pixel, pixels;  // of the box
} Axis;

typedef struct {
    Axis x, y;
    int fineness;
    int picture, row;  // in the batch, and among the coefficients
    int first_logit, first_byte;
} Mask;

// The three cells from `first` on that a pixel mixes, counted from the mask's own first.
typedef struct {
    int first;
    float3 weights;
} Taps;

INLINE float3 weights_of(const float place)
{
    return fmax(1.0f - fabs(place - (float3)(0.0f, 1.0f, 2.0f)), 0.0f);
}

INLINE Taps taps_at(const Axis axis, const int fineness, const int pixel)
{
    const float fine =
        clamp((pixel + 0.5f) * axis.fines / axis.length - 0.5f, 0.0f, axis.fines - 1.0f);
    const float2 ends = axis.first_fine + floor(fine) + (float2)(0.0f, 1.0f);
    const float2 places = (ends + 0.5f) / (float)fineness - 0.5f;
    const float2 cells = clamp(places - (float)axis.first_cell, 0.0f, axis.cells - 1.0f);
    const float first = floor(cells.x);
    const Taps taps = {(int)first, mix(weights_of(cells.x - first), weights_of(cells.y - first),
                                       fine - floor(fine))};
    return taps;
}

INLINE float along_row(global const float *logits, const Mask mask, const int row,
                       const Taps across)
{
    const int3 columns = min(across.first + (int3)(0, 1, 2), (int3)(mask.x.cells - 1));
    logits += mask.first_logit + min(row, mask.y.cells - 1) * mask.x.cells;
    return dot(across.weights, (float3)(logits[columns.x], logits[columns.y], logits[columns.z]));
}

INLINE bool covers(global const float *logits, const Mask mask, const int column, const Taps down)
{
    const Taps across = taps_at(mask.x, mask.fineness, column);
    const float3 rows = (float3)(along_row(logits, mask, down.first, across),
                                 along_row(logits, mask, down.first + 1, across),
                                 along_row(logits, mask, down.first + 2, across));
    return dot(down.weights, rows) > 0.0f;
}

// coefficients  [row][prototype]
// is_squashed   YOLOv5 enlarges the logistic of a logit, and keeps what is above one half
// has_pixels    [mask], cleared here for `find_pixels`
kernel void mix_prototypes(global const stored *prototypes, const Layout in,
                           global const float *coefficients, const int is_squashed,
                           global const Mask *masks, global float *logits, global int *has_pixels)
{
    const Mask mask = masks[get_global_id(1)];
    if (get_global_id(0) == 0)
        has_pixels[get_global_id(1)] = 0;
    coefficients += mask.row * in.channels;
    const int cells = mask.x.cells * mask.y.cells;
    for (int cell = get_global_id(0); cell < cells; cell += get_global_size(0)) {
        const int pixel = pixel_at(in, mask.picture, mask.y.first_cell + cell / mask.x.cells,
                                   mask.x.first_cell + cell % mask.x.cells);
        float4 sums = 0.0f;
        int k = 0;
        for (; k + 4 <= in.channels; k += 4)
            sums = mad(load(prototypes, in, pixel, k), vload4(0, coefficients + k), sums);
        for (; k < in.channels; k++)
            sums.x = mad(load_value(prototypes + address(in, pixel, k)), coefficients[k], sums.x);
        const float logit = (sums.x + sums.y) + (sums.z + sums.w);
        logits[mask.first_logit + cell] = is_squashed ? tanh(0.5f * logit) : logit;
    }
}

// The pixels of the box that may mix one of its cells: the first, and the one after the last.
INLINE int2 reach_of(const Axis axis, const int fineness, const int cell)
{
    const float2 fine = (axis.first_cell + cell + (float2)(-2.0f, 3.0f)) * (float)fineness;
    const float2 pixels = (fine - (float)axis.first_fine) * (float)axis.length / (float)axis.fines;
    return (int2)(max((int)pixels.x, axis.first_pixel),
                  min((int)pixels.y + 1, axis.first_pixel + axis.pixels));
}

// Whether each mask has any pixel. One can only lie near a positive cell, and the first that a
// work-item tries nearly always has one.
kernel void find_pixels(global const Mask *masks, global const float *logits,
                        global int *has_pixels)
{
    const Mask mask = masks[get_global_id(1)];
    const int cells = mask.x.cells * mask.y.cells;
    for (int cell = get_global_id(0); cell < cells; cell += get_global_size(0)) {
        if (!(logits[mask.first_logit + cell] > 0.0f))
            continue;
        const int2 rows = reach_of(mask.y, mask.fineness, cell / mask.x.cells);
        const int2 columns = reach_of(mask.x, mask.fineness, cell % mask.x.cells);
        for (int row = rows.x; row < rows.y; row++)
            for (int column = columns.x; column < columns.y; column++)
                if (covers(logits, mask, column, taps_at(mask.y, mask.fineness, row))) {
                    atomic_or(has_pixels + get_global_id(1), 1);
                    return;
                }
    }
}

// bytes   each mask's box, row by row
// launch  dimension 0: work-items that share a row; 1: masks; 2: work-items that share the rows
kernel void draw_masks(global const Mask *masks, global const float *logits, global uchar *bytes)
{
    const Mask mask = masks[get_global_id(1)];
    for (int row = get_global_id(2); row < mask.y.pixels; row += get_global_size(2)) {
        const Taps down = taps_at(mask.y, mask.fineness, mask.y.first_pixel + row);
        for (int column = get_global_id(0); column < mask.x.pixels; column += get_global_size(0))
            bytes[mask.first_byte + row * mask.x.pixels + column] =
                covers(logits, mask, mask.x.first_pixel + column, down);
    }
}
