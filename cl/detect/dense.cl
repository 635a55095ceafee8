// The heads of today's YOLOs: from one level's last convolutions to candidates. One work-item
// takes one box. In cells, with c the corner of its own and s() the logistic function:
//
//     sides      corners at c + 0.5 - (left, top) and c + 0.5 + (right, bottom)
//     anchors    centre c + 2 s(x, y) - 0.5, size anchor * (2 s(w, h))^2
//     exponents  centre c + (x, y), size e^(w, h)
//
// A score is s(logit), times s(objectness) for the last two.
//
// HAS_ANCHORS, HAS_EXPONENTS  the last two kinds of box
// BINS                        logits for each side, whose softmax gives it; 1: the side itself
// EVERY_CLASS                 1 if a box offers each class above the threshold, 0 if only its best
// IS_ORIENTED                 its extra value is an angle, by which it turns about c + 0.5
// KEYPOINT_VALUES             2 or 3 if its extras are keypoints, otherwise 0
// HAS_RAW_EXTRAS              1 for YOLO26's angles and keypoints

#include "common/tensor.cl"
#include "common/pictures.cl"

typedef struct {
    int classes, anchors;
    int anchor_channels;  // from one anchor's values to the next's
    int first_box;        // the boxes of all finer levels
} Level;

// A level and its tensors. One that lacks a tensor has that of its boxes again.
typedef struct {
    Level level;
    Layout boxes, scores, objectness, extras;
    int first_anchor;
} Source;

typedef struct {
    int pixel, anchor;
    float2 corner;
} Box;

INLINE Box box_at(const Layout t, const Level level, const int picture, const int number)
{
    const int cell = number / level.anchors;
    const Box box = {picture * t.height * t.width + cell, number % level.anchors,
                     (float2)(cell % t.width, cell / t.width)};
    return box;
}

INLINE int first_value(const Layout t, const Level level, const Box box)
{
    return address(t, box.pixel, box.anchor * level.anchor_channels);
}

INLINE float logistic(const float x) { return 1.0f / (1.0f + exp(min(-x, 80.0f))); }

INLINE float2 load_pair(global const stored *x)
{
    return (float2)(load_value(x), load_value(x + 1));
}

INLINE float2 logistic_pair(const float2 x) { return (float2)(logistic(x.x), logistic(x.y)); }

// From cells to fractions of the picture.
INLINE float2 size_in(const Picture picture, const Layout t, const float2 size)
{
    return size / (float2)(t.width, t.height) * (float2)(picture.scale_x, picture.scale_y);
}

INLINE float2 point_in(const Picture picture, const Layout t, const float2 point)
{
    const float2 shift = (float2)(picture.shift_x * t.width, picture.shift_y * t.height);
    return size_in(picture, t, point - shift);
}

INLINE float largest_of(global const stored *x, const int count)
{
    float4 largest = load_value(x);
    int k = 0;
    #pragma unroll 10
    for (; !HAS_ANCHORS && k + 4 <= count; k += 4)  // an anchor's values start anywhere
        largest = fmax(largest, load_quad(x + k));
    for (; k < count; k++)
        largest.x = fmax(largest.x, load_value(x + k));
    return fmax(fmax(largest.x, largest.y), fmax(largest.z, largest.w));
}

// Left, top, right and bottom.
INLINE float4 sides_of(global const stored *x)
{
    float4 logits[BINS], largest = -FLT_MAX, total = 0.0f, moment = 0.0f;
    for (int bin = 0; bin < BINS; bin++) {
        logits[bin] = (float4)(load_value(x + bin), load_value(x + BINS + bin),
                               load_value(x + 2 * BINS + bin), load_value(x + 3 * BINS + bin));
        largest = fmax(largest, logits[bin]);
    }
    for (int bin = 0; bin < BINS; bin++) {
        const float4 weight = exp(logits[bin] - largest);
        total += weight;
        moment += (float)bin * weight;
    }
    return BINS == 1 ? logits[0] : moment / total;
}

// The centre from the cell's corner, and the size.
INLINE float4 box_of(global const stored *x, const float2 anchor, const float angle)
{
    if (HAS_EXPONENTS)
        return (float4)(load_pair(x), exp(load_pair(x + 2)));
    if (HAS_ANCHORS) {
        const float2 root = 2.0f * logistic_pair(load_pair(x + 2));
        return (float4)(2.0f * logistic_pair(load_pair(x)) - 0.5f, anchor * root * root);
    }
    const float4 sides = sides_of(x);
    float2 offset = 0.5f * (sides.hi - sides.lo);
    if (IS_ORIENTED)
        offset = cos(angle) * offset + sin(angle) * (float2)(-offset.y, offset.x);
    return (float4)(0.5f + offset, sides.lo + sides.hi);
}

// anchors  [anchor] (width, height) in cells
// launch   dimension 0: boxes; dimension 1: pictures; dimension 2: levels that share their buffers
kernel void decode_levels(global const stored *restrict boxes, global const stored *restrict scores,
                          global const stored *restrict objectness,
                          global const stored *restrict extras,
                          global const Source *restrict sources, global const float2 *anchors,
                          global const Picture *pictures, global int *counters,
                          global Candidate *candidates, const int capacity, global Results *results)
{
    const int number = get_global_id(0), picture = get_global_id(1);
    const Source source = sources[get_global_id(2)];
    const Level level = source.level;
    const Layout in = source.boxes;
    if (number >= in.height * in.width * level.anchors)
        return;

    const Box box = box_at(in, level, picture, number);
    scores += first_value(source.scores, level, box);
    if (IS_HALF && !isfinite(load_value(scores)))
        atomic_or(&results->overflowed, 1);

    const float threshold = pictures[picture].score_threshold;
    float confidence = 1.0f;
    if (HAS_ANCHORS || HAS_EXPONENTS)
        confidence = logistic(load_value(objectness + first_value(source.objectness, level, box)));
    if (!(confidence > threshold))
        return;
    const float best = largest_of(scores, level.classes);
    if (!(confidence * logistic(best) > threshold))
        return;  // nearly every box has ended by now

    Candidate found;
    found.angle = IS_ORIENTED ? load_value(extras + first_value(source.extras, level, box)) : 0.0f;
    if (IS_ORIENTED && !HAS_RAW_EXTRAS)
        found.angle = (logistic(found.angle) - 0.25f) * M_PI_F;
    boxes += first_value(in, level, box);
    const float4 cells = box_of(boxes, anchors[source.first_anchor + box.anchor], found.angle);
    if (IS_HALF && any(isnan(cells)))
        atomic_or(&results->overflowed, 1);
    const float2 centre = point_in(pictures[picture], in, box.corner + cells.lo);
    const float2 size = size_in(pictures[picture], in, cells.hi);
    found.x = centre.x;
    found.y = centre.y;
    found.width = size.x;
    found.height = size.y;
    found.box = level.first_box + number;
    found.picture = picture;
    found.class_id = 0;

    counters += counters_of(picture, level.classes);
    if (!EVERY_CLASS) {
        found.score = confidence * logistic(best);
        #pragma unroll 8
        for (int k = level.classes - 1; k >= 0; k--)  // the first of equals
            found.class_id = load_value(scores + k) == best ? k : found.class_id;
        offer(found, counters, candidates, capacity);
    }
    for (found.class_id = 0; EVERY_CLASS && found.class_id < level.classes; found.class_id++) {
        found.score = confidence * logistic(load_value(scores + found.class_id));
        if (found.score > threshold)
            offer(found, counters, candidates, capacity);
    }
}

// The extras of this level's boxes among those that NMS kept. Only the device knows how many those
// are, so each work-item takes every n-th part of their rows.
//
// rows  [kept][parts]. A part is a keypoint (x, y, score), or one of a mask's coefficients.
kernel void gather_extras(global const stored *extras, const Layout in, const Level level,
                          const int parts, global const Picture *pictures,
                          global const Results *results, global float *rows)
{
    global const Candidate *kept = (global const Candidate *)(results + 1);
    for (int item = get_global_id(0); item < results->count * parts; item += get_global_size(0)) {
        const int part = item % parts, picture = kept[item / parts].picture;
        const int number = kept[item / parts].box - level.first_box;
        if ((uint)number >= (uint)(in.height * in.width * level.anchors))
            continue;

        const Box box = box_at(in, level, picture, number);
        global const stored *own = extras + first_value(in, level, box);
        if (KEYPOINT_VALUES == 0) {
            // YOLOv5 scales all that follows the objectness by it, coefficients too.
            const float weight = HAS_ANCHORS ? logistic(load_value(own - level.classes - 1)) : 1.0f;
            rows[item] = weight * load_value(own + part);
            continue;
        }
        own += part * KEYPOINT_VALUES;
        const float2 offset = HAS_RAW_EXTRAS ? load_pair(own) + 0.5f : 2.0f * load_pair(own);
        const float score = KEYPOINT_VALUES == 3 ? logistic(load_value(own + 2)) : 1.0f;
        vstore3((float3)(point_in(pictures[picture], in, box.corner + offset), score), item, rows);
    }
}
