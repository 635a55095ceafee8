// The detection heads. `activate_head` gives a head's output as Darknet holds it. `decode_head`
// goes from the same raw input straight to candidates, so detection never stores that output.
// One work-item takes one box: one anchor of one cell.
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
// STOP_AT_OBJECTNESS    a box whose objectness is not above the threshold is passed over

#include "tensor.cl"
#include "pictures.cl"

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

INLINE float logistic(const float x) { return 1.0f / (1.0f + exp(min(-x, 80.0f))); }

// The output for an entry before the classes.
INLINE float box_entry(global const stored *x, const Layout in, const Head head, const Box box,
                       const int entry)
{
    const float raw = x[entry_address(in, head, box, entry)];
    const float value = LOGISTIC_BOXES && entry != W && entry != H ? logistic(raw) : raw;
    const bool is_centre = entry == X || entry == Y;
    return is_centre ? head.scale_x_y * value - 0.5f * (head.scale_x_y - 1.0f) : value;
}

INLINE Softmax class_softmax(global const stored *x, const Layout in, const Head head,
                             const Box box)
{
    Softmax softmax = {-FLT_MAX, 0.0f};
    for (int k = 0; SOFTMAX_CLASSES && k < head.classes; k++)
        softmax.largest = max(softmax.largest, x[entry_address(in, head, box, FIRST_CLASS + k)]);
    for (int k = 0; SOFTMAX_CLASSES && k < head.classes; k++)
        softmax.sum += exp(x[entry_address(in, head, box, FIRST_CLASS + k)] - softmax.largest);
    return softmax;
}

INLINE float class_entry(global const stored *x, const Layout in, const Head head, const Box box,
                         const Softmax softmax, const int k)
{
    const float raw = x[entry_address(in, head, box, FIRST_CLASS + k)];
    return SOFTMAX_CLASSES ? exp(raw - softmax.largest) / softmax.sum
         : LOGISTIC_CLASSES ? logistic(raw) : raw;
}

INLINE float size_of(const float entry)
{
    return SQUARED_SIZES ? entry * entry : EXPONENTIAL_SIZES ? exp(entry) : entry;
}

kernel void activate_head(global const stored *x, const Layout in, global stored *y,
                          const Layout out, const Head head)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;

    for (int entry = 0; entry < FIRST_CLASS; entry++)
        y[entry_address(out, head, box, entry)] = box_entry(x, in, head, box, entry);

    if (!IS_GRID || box.anchor == 0) {
        const Softmax softmax = class_softmax(x, in, head, box);
        for (int k = 0; k < head.classes; k++)
            y[entry_address(out, head, box, FIRST_CLASS + k)] =
                class_entry(x, in, head, box, softmax, k);
    }

    const int pixels = out.height * out.width;
    if (box.anchor == 0 && box.cell < pixels)
        for (int channel = out.channels; channel < padded_channels(out); channel++)
            y[address(out, box.picture * pixels + box.cell, channel)] = 0.0f;
}

// Appends each class that scores above the threshold to its picture's list, in any order.
// Past `capacity` it only counts, so that the host can make room and decode again.
//
// anchors     [anchor] (width, height) in fractions of the network's input
// candidates  [picture][capacity]
// first_box   the boxes of all earlier heads
kernel void decode_head(global const stored *x, const Layout in, const Head head,
                        global const float2 *anchors, const int first_box,
                        global const Picture *pictures, global int *counters,
                        global Candidate *candidates, const int capacity)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;

    const float threshold = pictures[box.picture].score_threshold;
    float confidence = box_entry(x, in, head, box, OBJECTNESS);
    if (STOP_AT_OBJECTNESS && !(confidence > threshold))
        return;  // nearly every box ends here

    if (IS_GAUSSIAN) {
        float uncertainty = 0.0f;
        for (int entry = X + 1; entry < OBJECTNESS; entry += 2)
            uncertainty += box_entry(x, in, head, box, entry);
        confidence *= 1.0f - 0.25f * uncertainty;
    }

    const Picture picture = pictures[box.picture];
    const float width = anchors[box.anchor].x * size_of(box_entry(x, in, head, box, W));
    const float height = anchors[box.anchor].y * size_of(box_entry(x, in, head, box, H));
    float across = (box.cell % head.columns + box_entry(x, in, head, box, X)) / head.columns;
    float down = (box.cell / head.columns + box_entry(x, in, head, box, Y)) / head.rows;
    if (head.centre_shift != 0.0f) {
        across += head.centre_shift * width;
        down += head.centre_shift * height;
    }

    Candidate found;
    found.x = (across - picture.shift_x) * picture.scale_x;
    found.y = (down - picture.shift_y) * picture.scale_y;
    found.width = width * picture.scale_x;
    found.height = height * picture.scale_y;
    found.box = first_box + box.cell * head.anchors + box.anchor;
    found.picture = box.picture;

    counters += counters_of(box.picture, head.classes);
    const Softmax softmax = class_softmax(x, in, head, box);
    for (found.class_id = 0; found.class_id < head.classes; found.class_id++) {
        found.score = confidence * class_entry(x, in, head, box, softmax, found.class_id);
        if (found.score > threshold) {
            const int place = atomic_inc(counters);
            atomic_inc(counters + 1 + found.class_id);
            if (place < capacity)
                candidates[box.picture * capacity + place] = found;
        }
    }
}
