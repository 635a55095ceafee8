// The deltas of YOLOv2's [region] and YOLOv1's [detection]. Here later rules overwrite.

#include "train/loss/box_losses.cl"

typedef struct {
    float coord_scale, object_scale, noobject_scale, class_scale, thresh;
    int rescore, bias_match;
} Rules;

// Sets the class deltas, to zeros if `class_id` is negative, and returns the sum of their squares.
INLINE float pull_classes(global const stored *x, const Layout in, global stored *dx,
                          const Layout out, const Head head, const Box box, const int class_id,
                          const float scale)
{
    const Softmax softmax = class_softmax(x, in, head, box);
    float squares = 0.0f;
    for (int k = 0; k < head.classes; k++) {
        const float miss = (k == class_id) - class_entry(x, in, head, box, softmax, k);
        const float delta = class_id < 0 ? 0.0f : scale * miss;
        dx[entry_address(out, head, box, FIRST_CLASS + k)] = delta;
        squares += delta * delta;
    }
    return squares;
}

kernel void region_loss(LOSS_ARGUMENTS, global const float2 *anchors, const Rules rules)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;
    clear_padding(dx, out, box);

    const float2 anchor = anchors[box.anchor];
    const float4 outputs = coordinates(x, in, head, box, 0);
    const float4 predicted = decoded(outputs, anchor, head, box);
    const float objectness = box_entry(x, in, head, box, OBJECTNESS);

    int mine = -1;  // the last truth that picks this anchor
    float best = 0.0f;
    for (int t = starts[box.picture]; t < starts[box.picture + 1]; t++) {
        const float4 truth = box_of(truths[t]);
        best = max(best, iou(predicted, truth));
        if (!is_in_cell(truths[t], head, box))
            continue;
        int picked = 0;
        float best_fit = 0.0f;
        for (Box rival = {box.picture, box.cell, 0}; rival.anchor < head.anchors; rival.anchor++) {
            float2 size = anchors[rival.anchor];
            if (!rules.bias_match)
                size = decoded(coordinates(x, in, head, rival, 0), size, head, rival).zw;
            picked = fit(IOU, size, truth.zw) > best_fit ? rival.anchor : picked;
            best_fit = max(best_fit, fit(IOU, size, truth.zw));
        }
        mine = picked == box.anchor ? t : mine;
    }

    float4 delta = step->is_early ? 0.01f * ((float4)(0.5f, 0.5f, 0.0f, 0.0f) - outputs) : 0.0f;
    float objectness_delta = best > rules.thresh ? 0.0f : -rules.noobject_scale * objectness;
    if (mine >= 0) {
        const float4 truth = box_of(truths[mine]);
        delta = rules.coord_scale * (encoded(truth, anchor, head, box) - outputs);
        const float wanted = rules.rescore ? iou(predicted, truth) : 1.0f;
        objectness_delta = rules.object_scale * (wanted - objectness);
    }
    delta.xy *= outputs.xy * (1.0f - outputs.xy);
    objectness_delta *= objectness * (1.0f - objectness);

    const int class_id = mine < 0 ? -1 : truths[mine].class_id;
    const float rest = pull_classes(x, in, dx, out, head, box, class_id, rules.class_scale);
    store_coordinates(dx, out, head, box, 0, delta);
    dx[entry_address(out, head, box, OBJECTNESS)] = objectness_delta;
    costs[get_global_id(0)] =
        (float4)(dot(delta, delta), rest + objectness_delta * objectness_delta, 0.0f, 0.0f);
}

// A cell learns only its first truth, with the box that overlaps it most or else is nearest.
kernel void detection_loss(LOSS_ARGUMENTS, global const float2 *anchors, const Rules rules)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;
    clear_padding(dx, out, box);

    int t = starts[box.picture];
    while (t < starts[box.picture + 1] && !is_in_cell(truths[t], head, box))
        t++;
    const bool has_object = t < starts[box.picture + 1];
    const float confidence = box_entry(x, in, head, box, OBJECTNESS);
    float confidence_delta = -rules.noobject_scale * confidence;
    float4 delta = 0.0f;
    if (has_object) {
        const float4 truth = box_of(truths[t]);
        int picked = 0;
        float best = -FLT_MAX;
        for (Box rival = {box.picture, box.cell, 0}; rival.anchor < head.anchors; rival.anchor++) {
            const float4 guess = decoded(coordinates(x, in, head, rival, 0), 1.0f, head, rival);
            const float overlap = iou(guess, truth);
            const float score = overlap > 0.0f ? overlap : -distance(guess, truth);
            picked = score > best ? rival.anchor : picked;
            best = max(best, score);
        }
        if (picked == box.anchor) {
            const float4 outputs = coordinates(x, in, head, box, 0);
            delta = rules.coord_scale * (encoded(truth, 1.0f, head, box) - outputs);
            const float wanted = rules.rescore ? max(best, 0.0f) : 1.0f;
            confidence_delta = rules.object_scale * (wanted - confidence);
        }
    }

    float rest = confidence_delta * confidence_delta;
    if (box.anchor == 0) {  // a cell's boxes share its classes
        const int class_id = has_object ? truths[t].class_id : -1;
        rest += pull_classes(x, in, dx, out, head, box, class_id, rules.class_scale);
    }
    store_coordinates(dx, out, head, box, 0, delta);
    dx[entry_address(out, head, box, OBJECTNESS)] = confidence_delta;
    costs[get_global_id(0)] = (float4)(dot(delta, delta), rest, 0.0f, 0.0f);
}
