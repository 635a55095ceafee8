// How a detection head reads its input: for decoding, and for the losses.
//
// A box's entries are, in channel order:
//
//     [yolo], [region]   x y w h objectness classes...
//     [Gaussian_yolo]    x ux y uy w uw h uh objectness classes...     (u: uncertainty)
//
// YOLOv1's [detection] is one flat vector instead: [cell][class], [cell][box] objectness, and
// [cell][box][x y w h]. A cell's boxes share its classes, and their anchors are the whole picture.
//
// IS_GRID, IS_GAUSSIAN  the last two layouts
// LOGISTIC_BOXES        the logistic function applies to x, y, objectness and uncertainties
// LOGISTIC_CLASSES      and to the classes
// SOFTMAX_CLASSES       or a softmax does
// SQUARED_SIZES         a size is anchor * entry^2
// EXPONENTIAL_SIZES     a size is anchor * e^entry. With neither, it is anchor * entry.

#include "common/tensor.cl"

#define COORDINATE_STEP (IS_GAUSSIAN ? 2 : 1)
#define X 0
#define Y (1 * COORDINATE_STEP)
#define W (2 * COORDINATE_STEP)
#define H (3 * COORDINATE_STEP)
#define OBJECTNESS (4 * COORDINATE_STEP)
#define FIRST_CLASS (OBJECTNESS + 1)

typedef struct {
    int classes, rows, columns, anchors;
    float scale_x_y, centre_shift;
} Head;

typedef struct {
    int picture, cell, anchor;
} Box;

// What a softmax over a box's classes subtracts, and then divides by.
typedef struct {
    float largest, sum;
} Softmax;

INLINE Box my_box(const Head head)
{
    const int item = get_global_id(0), cell = item / head.anchors, cells = head.rows * head.columns;
    const Box box = {cell / cells, cell % cells, item % head.anchors};
    return box;
}

INLINE int entry_address(const Layout t, const Head head, const Box box, const int entry)
{
    const int cells = head.rows * head.columns;
    if (!IS_GRID)
        return address(t, box.picture * cells + box.cell,
                       box.anchor * (FIRST_CLASS + head.classes) + entry);

    const int number = box.cell * head.anchors + box.anchor;
    const int first_coordinate = cells * (head.classes + head.anchors) + 4 * number;
    const int index = entry >= FIRST_CLASS ? box.cell * head.classes + entry - FIRST_CLASS
                    : entry == OBJECTNESS  ? cells * head.classes + number
                                           : first_coordinate + entry;
    return address_in_planes(t, box.picture, index);
}

INLINE float raw_entry(global const stored *x, const Layout in, const Head head, const Box box,
                       const int entry)
{
    return load_value(x + entry_address(in, head, box, entry));
}

INLINE float logistic(const float x) { return 1.0f / (1.0f + exp(min(-x, 80.0f))); }

INLINE float class_output(const float raw) { return LOGISTIC_CLASSES ? logistic(raw) : raw; }

// The output for an entry before the classes.
INLINE float box_entry(global const stored *x, const Layout in, const Head head, const Box box,
                       const int entry)
{
    const float raw = raw_entry(x, in, head, box, entry);
    const float value = LOGISTIC_BOXES && entry != W && entry != H ? logistic(raw) : raw;
    const bool is_centre = entry == X || entry == Y;
    return is_centre ? head.scale_x_y * value - 0.5f * (head.scale_x_y - 1.0f) : value;
}

INLINE Softmax class_softmax(global const stored *x, const Layout in, const Head head,
                             const Box box)
{
    Softmax softmax = {-FLT_MAX, 0.0f};
    for (int k = 0; SOFTMAX_CLASSES && k < head.classes; k++)
        softmax.largest = max(softmax.largest, raw_entry(x, in, head, box, FIRST_CLASS + k));
    for (int k = 0; SOFTMAX_CLASSES && k < head.classes; k++)
        softmax.sum += exp(raw_entry(x, in, head, box, FIRST_CLASS + k) - softmax.largest);
    return softmax;
}

INLINE float class_entry(global const stored *x, const Layout in, const Head head, const Box box,
                         const Softmax softmax, const int k)
{
    const float raw = raw_entry(x, in, head, box, FIRST_CLASS + k);
    return SOFTMAX_CLASSES ? exp(raw - softmax.largest) / softmax.sum : class_output(raw);
}

INLINE float size_of(const float entry)
{
    return SQUARED_SIZES ? entry * entry : EXPONENTIAL_SIZES ? exp(entry) : entry;
}

INLINE void clear_padding(global stored *y, const Layout out, const Box box)
{
    const int pixels = out.height * out.width;
    if (box.anchor == 0 && box.cell < pixels)
        for (int channel = out.channels; channel < padded_channels(out); channel++)
            store_value(0.0f, y + address(out, box.picture * pixels + box.cell, channel));
}
