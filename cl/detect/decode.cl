// The detection heads. `activate_head` gives a head's output as Darknet holds it. `decode_heads`
// goes from the same raw input straight to candidates, so detection never stores that output.
// One work-item takes one box: one anchor of one cell.
//
// STOP_AT_OBJECTNESS  a box whose objectness is not above the threshold is passed over

#include "detect/head_layout.cl"
#include "common/pictures.cl"

kernel void activate_head(global const stored *x, const Layout in, global stored *y,
                          const Layout out, const Head head)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;

    for (int entry = 0; entry < FIRST_CLASS; entry++)
        store_value(box_entry(x, in, head, box, entry), y + entry_address(out, head, box, entry));

    if (!IS_GRID || box.anchor == 0) {
        const Softmax softmax = class_softmax(x, in, head, box);
        for (int k = 0; k < head.classes; k++)
            store_value(class_entry(x, in, head, box, softmax, k),
                        y + entry_address(out, head, box, FIRST_CLASS + k));
    }
    clear_padding(y, out, box);
}

// A head and its input.
typedef struct {
    Head head;
    Layout in;
    int first_anchor, first_box;  // those of all earlier heads
} Source;

// Offers each class that scores above the threshold.
//
// anchors  [anchor] (width, height) in fractions of the network's input
// launch   dimension 0: boxes; dimension 1: work-items that share a box's classes;
//          dimension 2: heads that share their buffer
kernel void decode_heads(global const stored *restrict x, global const Source *restrict sources,
                         global const float2 *anchors, global const Picture *pictures,
                         global int *counters, global Candidate *candidates, const int capacity,
                         global Results *results)
{
    const Source source = sources[get_global_id(2)];
    const Head head = source.head;
    const Layout in = source.in;
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;

    if (IS_HALF && !isfinite(raw_entry(x, in, head, box, OBJECTNESS)))
        atomic_or(&results->overflowed, 1);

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
    anchors += source.first_anchor;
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
    found.angle = 0.0f;
    found.box = source.first_box + box.cell * head.anchors + box.anchor;
    found.picture = box.picture;

    counters += counters_of(box.picture, head.classes);
    const Softmax softmax = class_softmax(x, in, head, box);
    for (int k = get_global_id(1); k < head.classes; k += get_global_size(1)) {
        found.class_id = k;
        found.score = confidence * class_entry(x, in, head, box, softmax, k);
        if (found.score > threshold)
            offer(found, counters, candidates, capacity);
    }
}
