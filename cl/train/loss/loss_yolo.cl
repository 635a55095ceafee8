// The deltas of [yolo] and [Gaussian_yolo]. They are for the head's outputs, yet go to its input as
// they are: no derivative of the logistic function or of scale_x_y is applied.
//
// anchors      this head's, as decode.cl decodes with them
// all_anchors  those of every head, and `mask` this head's places among them
// multipliers  [class], from counters_per_class

#include "train/loss/box_losses.cl"

typedef struct {
    float ignore_thresh, truth_thresh, iou_thresh, max_delta, label_smooth_eps;
    float iou_normalizer, obj_normalizer, cls_normalizer, delta_normalizer, uc_normalizer;
    int iou_loss, iou_thresh_kind, objectness_smooth, focal_loss, has_counters, anchor_count;
} Rules;

// One box's outputs, and its deltas so far. Those of the classes are kept in dx itself.
typedef struct {
    float4 outputs, uncertainty, predicted;
    float2 anchor;
    float4 delta, uncertainty_delta;
} Slot;

INLINE void pull_box(Slot *slot, const float4 truth, const float multiplier, const Rules rules,
                     const Head head, const Box box)
{
    const float4 miss = encoded(truth, slot->anchor, head, box) - slot->outputs;
    const float smallness = 2.0f - area(truth.zw);
    float4 pull = smallness * miss;
    if (IS_GAUSSIAN) {
        const float4 u = slot->uncertainty;
        const float4 density = exp(-0.5f * miss * miss / (u * u)) / (2.5066283f * (u + 0.3f));
        const float4 gain = 0.5f * smallness * density / (density + 1e-9f);
        const float4 widen = gain * (miss * miss / (u * u * u) - 1.0f / (u + 0.3f));
        slot->uncertainty_delta +=
            clamp(rules.uc_normalizer * widen, -rules.max_delta, rules.max_delta);
        pull = gain * miss / (u * u);
    }
    if (rules.iou_loss != MSE) {
        pull = iou_pull(rules.iou_loss, slot->predicted, truth);
        if (!SQUARED_SIZES)
            pull.zw *= exp(slot->outputs.zw);
        pull = isfinite(pull) ? pull : 0.0f;
    }
    pull *= rules.iou_normalizer * multiplier;
    const bool is_clipped = IS_GAUSSIAN || rules.iou_loss != MSE;
    slot->delta += is_clipped ? clamp(pull, -rules.max_delta, rules.max_delta) : pull;
}

// If an earlier truth took this box, only the new class is raised: a box can have several.
INLINE void pull_classes(global const stored *raw, global stored *deltas, const int class_id,
                         const float multiplier, const Rules rules, const int classes)
{
    const float smoothing = 0.5f * rules.label_smooth_eps, own = class_output(raw[class_id]);
    if (deltas[IS_GAUSSIAN ? 0 : class_id] != 0.0f) {
        deltas[class_id] = multiplier * (1.0f - smoothing - own);
    } else if (rules.focal_loss) {
        const float q = own + 1e-15f, focus = 0.5f * (1.0f - q) * (1.0f - q - 2.0f * q * log(q));
        for (int k = 0; k < classes; k++)
            deltas[k] = focus * ((k == class_id) - class_output(raw[k]));
    } else {
        for (int k = 0; k < classes; k++)
            deltas[k] = (k == class_id ? 1.0f - smoothing : smoothing) - class_output(raw[k]);
        if (rules.has_counters)  // without them, cls_normalizer does nothing
            deltas[class_id] *= multiplier * rules.cls_normalizer;
    }
}

INLINE bool is_positive(const Truth truth, const int mine, global const float2 *all_anchors,
                        const Rules rules)
{
    const float2 size = box_of(truth).zw;
    int best = 0;
    for (int other = 1; other < rules.anchor_count; other++)
        if (fit(IOU, all_anchors[other], size) > fit(IOU, all_anchors[best], size))
            best = other;
    return best == mine || (rules.iou_thresh < 1.0f &&
                            fit(rules.iou_thresh_kind, all_anchors[mine], size) > rules.iou_thresh);
}

kernel void yolo_loss(LOSS_ARGUMENTS, global const float2 *anchors, const Rules rules,
                      global const float2 *all_anchors, global const int *mask,
                      global const float *multipliers)
{
    const Box box = my_box(head);
    if (box.picture >= in.batch)
        return;
    clear_padding(dx, out, box);

    Slot slot = {coordinates(x, in, head, box, 0), 0.0f, 0.0f, anchors[box.anchor], 0.0f, 0.0f};
    slot.predicted = decoded(slot.outputs, slot.anchor, head, box);
    if (IS_GAUSSIAN)
        slot.uncertainty = coordinates(x, in, head, box, 1);
    global const stored *raw_classes = x + entry_address(in, head, box, FIRST_CLASS);
    global stored *class_deltas = dx + entry_address(out, head, box, FIRST_CLASS);
    for (int k = 0; k < head.classes; k++)
        class_deltas[k] = 0.0f;

    // Every box is pushed towards "nothing here", unless it overlaps a truth well.
    const int first = starts[box.picture], end = starts[box.picture + 1];
    int nearest = first;
    float best = 0.0f;
    for (int t = first; t < end; t++) {
        const float overlap = iou(slot.predicted, box_of(truths[t]));
        nearest = overlap > best ? t : nearest;
        best = max(best, overlap);
    }
    const float objectness = box_entry(x, in, head, box, OBJECTNESS);
    float objectness_delta = -rules.obj_normalizer * objectness;
    bool names_a_class = false;
    for (int k = 0; best > rules.ignore_thresh && k < head.classes; k++)
        names_a_class |= class_output(raw_classes[k]) > 0.25f;
    if (names_a_class) {
        const float smooth = IS_GAUSSIAN ? best * best : best;
        const float wanted = rules.objectness_smooth ? smooth : objectness;
        objectness_delta = rules.obj_normalizer * (wanted - objectness);
        if (IS_GAUSSIAN && rules.objectness_smooth) {
            const int c = truths[nearest].class_id;
            pull_classes(raw_classes, class_deltas, c, multipliers[c], rules, head.classes);
        }
    }
    if (best > rules.truth_thresh && first < end) {
        const int c = truths[nearest].class_id;
        const float wanted = rules.objectness_smooth ? best * best : 1.0f;
        objectness_delta = rules.obj_normalizer * (wanted - objectness);
        pull_classes(raw_classes, class_deltas, c, multipliers[c], rules, head.classes);
        if (rules.objectness_smooth)
            class_deltas[c] = multipliers[c] * (wanted - class_output(raw_classes[c]));
        pull_box(&slot, box_of(truths[nearest]), multipliers[c], rules, head, box);
    }

    // Then come the truths whose centre is in this cell, and whose size suits this anchor.
    float4 cost = 0.0f;
    for (int t = first; t < end; t++) {
        const Truth truth = truths[t];
        if (!is_in_cell(truth, head, box) ||
            !is_positive(truth, mask[box.anchor], all_anchors, rules))
            continue;
        const float4 wanted = box_of(truth);
        const float multiplier = multipliers[truth.class_id];
        pull_box(&slot, wanted, multiplier, rules, head, box);
        // With smoothing, Darknet leaves a positive as it is above. YOLOv7 was trained that way.
        if (IS_GAUSSIAN || !rules.objectness_smooth || objectness_delta == 0.0f)
            objectness_delta = multiplier * rules.obj_normalizer * (1.0f - objectness);
        pull_classes(raw_classes, class_deltas, truth.class_id, multiplier, rules, head.classes);
        const float4 guess = slot.predicted;
        cost.z += 1.0f - (rules.iou_loss == GIOU ? giou(guess, wanted) : iou(guess, wanted));
        cost.w += 1.0f;
    }

    int raised = 0;
    cost.y = objectness_delta * objectness_delta;
    for (int k = 0; k < head.classes; k++) {
        raised += class_deltas[k] > 0.0f;
        cost.y += class_deltas[k] * class_deltas[k];
        class_deltas[k] *= rules.delta_normalizer;
    }
    if (raised > 0 && (IS_GAUSSIAN || (rules.iou_thresh < 1.0f && objectness_delta != 0.0f))) {
        slot.delta /= raised;
        slot.uncertainty_delta /= raised;
    }
    cost.x = dot(slot.delta, slot.delta) + dot(slot.uncertainty_delta, slot.uncertainty_delta);
    costs[get_global_id(0)] = cost;

    dx[entry_address(out, head, box, OBJECTNESS)] = rules.delta_normalizer * objectness_delta;
    store_coordinates(dx, out, head, box, 0, rules.delta_normalizer * slot.delta);
    if (IS_GAUSSIAN)
        store_coordinates(dx, out, head, box, 1, rules.delta_normalizer * slot.uncertainty_delta);
}
