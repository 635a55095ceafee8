// The deltas of [softmax] and [cost], and the sum of any loss's costs.

#include "common/channel_sums.cl"
#include "train/step.cl"

enum Kind { CROSS_ENTROPY, SQUARED, SMOOTH };

INLINE float share_of(const int class_id, global const Truth *truths, const int count)
{
    float share = 0.0f, rest = 1.0f;
    for (int n = 1; n < count; n++) {
        const float area = truths[n].width * truths[n].height;
        share += truths[n].class_id == class_id ? area : 0.0f;
        rest -= area;
    }
    return truths[0].class_id == class_id ? share + rest : share;
}

// `y` is what is compared with the truth, and the delta goes to `dx`: with a softmax between them,
// Darknet passes it straight through. One work-item takes one picture.
kernel void class_loss(global const stored *y, const Layout in, global stored *dx, const Layout out,
                       global float4 *costs, TRUTH_ARGUMENTS, const int kind, const float scale,
                       const float smoothing)
{
    const int picture = get_global_id(0), pixels = out.height * out.width;
    const int classes = out.channels * pixels;
    if (picture >= out.batch)
        return;

    const int first = starts[picture], count = starts[picture + 1] - first;
    const float least = smoothing / max(classes - 1, 1);
    float cost = 0.0f;
    for (int k = 0; k < classes; k++) {
        const float share = share_of(k, truths + first, count);
        const float wanted = share * (1.0f - smoothing) + (1.0f - share) * least;
        const float value = y[address_in_planes(in, picture, k)], miss = wanted - value;
        const bool is_clipped = kind == SMOOTH && fabs(miss) > 1.0f;
        dx[address_in_planes(out, picture, k)] = scale * (is_clipped ? sign(miss) : miss);
        if (kind == CROSS_ENTROPY)
            cost -= wanted > 0.0f ? log(value + FLT_MIN) : 0.0f;
        else
            cost += is_clipped ? 2.0f * fabs(miss) - 1.0f : miss * miss;
    }
    for (int pixel = 0; pixel < pixels; pixel++)
        for (int c = out.channels; c < padded_channels(out); c++)
            dx[address(out, picture * pixels + pixel, c)] = 0.0f;
    costs[picture] = (float4)(0.0f, cost, 0.0f, 0.0f);
}

// `parts` are the sums of a loss's costs, whose four channels box_losses.cl explains.
kernel void add_cost(global const float *parts, const int count, const Layout t,
                     const float box_weight, const float rest_weight, const float iou_weight,
                     global float *cost)
{
    const float positives = total(parts, count, t, 0, 3);
    // A weight of zero still lets a NaN through, so that training stops.
    *cost += box_weight * total(parts, count, t, 0, 0) + rest_weight * total(parts, count, t, 0, 1)
           + iou_weight * total(parts, count, t, 0, 2) / max(positives, 1.0f);
}
