// What the detection losses share. A box is a float4: centre x, centre y, width, height.
//
// Each loss kernel gives one work-item one anchor of one cell. It goes through the picture's truths
// in order and applies those that fall to it, so nothing is scattered and nothing races.
//
// Deltas point downhill. They are Darknet's rules, not the gradient of the cost that is shown.
//
// costs  [work-item][4]: squared deltas of the box; of the rest; 1 - IoU of positives; positives

#include "detect/head_layout.cl"
#include "train/step.cl"

#define LOSS_ARGUMENTS                                                            \
    global const stored *restrict x, const Layout in, global stored *restrict dx, \
    const Layout out, global float4 *restrict costs, const Head head, TRUTH_ARGUMENTS

enum Measure { MSE, IOU, GIOU, DIOU, CIOU };

INLINE float4 box_of(const Truth truth)
{
    return (float4)(truth.x, truth.y, truth.width, truth.height);
}

INLINE float4 centred(const float2 size) { return (float4)(0.0f, 0.0f, size); }

INLINE float2 low_of(const float4 box) { return box.xy - 0.5f * box.zw; }
INLINE float2 high_of(const float4 box) { return box.xy + 0.5f * box.zw; }
INLINE float area(const float2 size) { return size.x * size.y; }

// Negative along an axis on which the boxes are apart.
INLINE float2 shared_size(const float4 a, const float4 b)
{
    return fmin(high_of(a), high_of(b)) - fmax(low_of(a), low_of(b));
}

INLINE float2 enclosing_size(const float4 a, const float4 b)
{
    return fmax(high_of(a), high_of(b)) - fmin(low_of(a), low_of(b));
}

INLINE float union_of(const float4 a, const float4 b)
{
    return area(a.zw) + area(b.zw) - area(fmax(shared_size(a, b), 0.0f));
}

INLINE float iou(const float4 a, const float4 b)
{
    const float shared = area(fmax(shared_size(a, b), 0.0f));
    return shared > 0.0f ? shared / union_of(a, b) : 0.0f;
}

INLINE float giou(const float4 a, const float4 b)
{
    const float enclosing = area(enclosing_size(a, b));
    return iou(a, b) - (enclosing > 0.0f ? 1.0f - union_of(a, b) / enclosing : 0.0f);
}

INLINE float aspect_gap(const float4 box, const float4 truth)
{
    return atan(truth.z / truth.w) - atan(box.z / box.w);
}

// CIoU's v, which measures the difference in shape.
INLINE float shape_penalty(const float gap) { return 4.0f / (M_PI_F * M_PI_F) * gap * gap; }

// How well an anchor fits a truth. Their centres coincide, so DIoU is plain IoU.
INLINE float fit(const int measure, const float2 anchor, const float2 size)
{
    const float4 a = centred(anchor), b = centred(size);
    const float plain = iou(a, b), v = measure == CIOU ? shape_penalty(aspect_gap(a, b)) : 0.0f;
    return measure == GIOU ? giou(a, b) : plain - v * v / (1.0f - plain + v + 1e-6f);
}

// The direction in which Darknet moves a box under an IoU loss. It is the true gradient in x and y
// for IoU and GIoU, and twice it in the size; DIoU's enclosing terms differ in sign and scale.
// Tuned cfgs depend on all of that.
INLINE float4 iou_pull(const int measure, const float4 box, const float4 truth)
{
    // Vectors over the box's edges: left, top, right, bottom.
    const float4 outward = (float4)(-1.0f, -1.0f, 1.0f, 1.0f);
    const float4 beyond =
        outward * (float4)(low_of(box) - low_of(truth), high_of(box) - high_of(truth));
    const float4 is_inner = beyond < 0.0f ? (float4)1.0f : (float4)0.0f;
    const float4 is_outer = beyond > 0.0f ? (float4)1.0f : (float4)0.0f;

    const float2 shared = shared_size(box, truth), enclosing = enclosing_size(box, truth);
    const bool apart = shared.x <= 0.0f || shared.y <= 0.0f;
    const float both = area(shared), either = area(box.zw) + area(truth.zw) - both;
    const float4 d_both = outward * shared.yxyx * is_inner;
    const float4 d_either = outward * box.wzwz - d_both;

    float4 edges = either > 0.0f ? (either * d_both - both * d_either) / (either * either) : 0.0f;
    if (measure == GIOU) {
        const float hull = area(enclosing);
        const float4 d_hull = outward * enclosing.yxyx * is_outer;
        edges = (apart ? 0.0f : edges) + (hull * d_either - either * d_hull) / (hull * hull);
    }
    float4 pull = (float4)(edges.xy + edges.zw, edges.zw - edges.xy);
    if (measure == DIOU || measure == CIOU) {
        const float2 offset = truth.xy - box.xy;
        const float span = dot(enclosing, enclosing), gap = dot(offset, offset);
        const float2 move = 2.0f * (offset * span - enclosing * (is_outer.zw - is_outer.xy) * gap);
        const float2 grow = enclosing * (is_outer.xy + is_outer.zw) * gap;
        pull = (apart ? 0.0f : pull) + (float4)(move, grow) / (span * span);
    }
    if (measure == CIOU) {
        const float gap = aspect_gap(box, truth), v = shape_penalty(gap);
        const float alpha = v / (1.0f - both / either + v + 1e-6f);
        pull.zw += alpha * 8.0f / (M_PI_F * M_PI_F) * gap * (float2)(box.w, -box.z);
    }
    return pull;
}

INLINE float2 grid_of(const Head head) { return (float2)(head.columns, head.rows); }

INLINE float2 corner_of(const Head head, const Box box)
{
    return (float2)(box.cell % head.columns, box.cell / head.columns);
}

INLINE bool is_in_cell(const Truth truth, const Head head, const Box box)
{
    const int column = min((int)(truth.x * head.columns), head.columns - 1);
    return min((int)(truth.y * head.rows), head.rows - 1) * head.columns + column == box.cell;
}

// The head's outputs for x, y, w and h or, with `after` 1, for their uncertainties.
INLINE float4 coordinates(global const stored *x, const Layout in, const Head head, const Box box,
                          const int after)
{
    return (float4)(box_entry(x, in, head, box, X + after), box_entry(x, in, head, box, Y + after),
                    box_entry(x, in, head, box, W + after), box_entry(x, in, head, box, H + after));
}

INLINE float4 decoded(const float4 outputs, const float2 anchor, const Head head, const Box box)
{
    const float2 size = anchor * (float2)(size_of(outputs.z), size_of(outputs.w));
    return (float4)((corner_of(head, box) + outputs.xy) / grid_of(head), size);
}

// The outputs that would decode to `wanted`.
INLINE float4 encoded(const float4 wanted, const float2 anchor, const Head head, const Box box)
{
    const float2 ratio = wanted.zw / anchor;
    const float2 size = SQUARED_SIZES ? sqrt(ratio) : EXPONENTIAL_SIZES ? log(ratio) : ratio;
    return (float4)(wanted.xy * grid_of(head) - corner_of(head, box), size);
}

INLINE void store_coordinates(global stored *dx, const Layout out, const Head head, const Box box,
                              const int after, const float4 deltas)
{
    dx[entry_address(out, head, box, X + after)] = deltas.x;
    dx[entry_address(out, head, box, Y + after)] = deltas.y;
    dx[entry_address(out, head, box, W + after)] = deltas.z;
    dx[entry_address(out, head, box, H + after)] = deltas.w;
}
