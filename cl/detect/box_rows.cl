// Every box of a head, as the row that scripts for OpenCV and Darknet read:
//
//     centre x, centre y, width, height, objectness, each class's score
//
// Sizes are fractions of the network's input. A score that is not above `least` becomes 0.
// One work-item takes one box.
//
// anchors  [anchor] (width, height) in fractions of the network's input
// rows     [picture][cell][anchor][5 + classes]

#include "detect/head_layout.cl"

kernel void list_boxes(global const stored *restrict x, const Layout in, const Head head,
                       global const float2 *anchors, const float least, global float *restrict rows)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;

    const float2 cell = (float2)(box.cell % head.columns, box.cell / head.columns);
    const float2 offset = (float2)(box_entry(x, in, head, box, X), box_entry(x, in, head, box, Y));
    const float2 size = anchors[box.anchor] * (float2)(size_of(box_entry(x, in, head, box, W)),
                                                       size_of(box_entry(x, in, head, box, H)));
    float2 centre = (cell + offset) / (float2)(head.columns, head.rows);
    if (head.centre_shift != 0.0f)
        centre += head.centre_shift * size;

    global float *row = rows + get_global_id(0) * (5 + head.classes);
    vstore4((float4)(centre, size), 0, row);
    const float objectness = row[4] = box_entry(x, in, head, box, OBJECTNESS);

    float certainty = 1.0f;
    for (int entry = X + 1; IS_GAUSSIAN && entry < OBJECTNESS; entry += 2)
        certainty -= 0.25f * box_entry(x, in, head, box, entry);
    const Softmax softmax = class_softmax(x, in, head, box);
    for (int k = 0; k < head.classes; k++) {
        const float score = objectness * certainty * class_entry(x, in, head, box, softmax, k);
        row[5 + k] = score > least ? score : 0.0f;
    }
}
