// The weights of a weighted [shortcut]: from the stored ones to one operand's factors, and back.
//
// weights  [operand][column], with one column for all channels or one for each
// factors  [2][padded channel], for scale_and_shift in elementwise.cl

#include "common/channel_sums.cl"

enum { NONE, RELU, SOFTMAX };

typedef struct {
    int operand, operands, columns, normalization;
    float least;  // of a weight under RELU
} Mix;

INLINE float share_of(global const float *weights, const Mix mix, const int operand,
                      const int column)
{
    const float weight = weights[operand * mix.columns + column];
    float largest = weight;
    for (int other = 0; other < mix.operands; other++)
        largest = max(largest, weights[other * mix.columns + column]);
    return mix.normalization == SOFTMAX ? exp(weight - largest)
         : mix.normalization == RELU    ? max(weight, mix.least) : weight;
}

INLINE float all_shares(global const float *weights, const Mix mix, const int column)
{
    float sum = 1e-4f;
    for (int operand = 0; operand < mix.operands; operand++)
        sum += share_of(weights, mix, operand, column);
    return mix.normalization == NONE ? 1.0f : sum;
}

// A source's channels beyond the shortcut's own are never added, so any factor will do for them.
kernel void operand_factors(global const float *weights, const Mix mix, const Layout t,
                            global float *factors)
{
    const int channel = get_global_id(0), column = min(channel, mix.columns - 1);
    if (channel >= padded_channels(t))
        return;
    const float share = share_of(weights, mix, mix.operand, column);
    factors[channel] = share / all_shares(weights, mix, column);
    factors[padded_channels(t) + channel] = 0.0f;
}

// `parts` holds the sums of dy * operand. One work-item takes one column.
kernel void operand_gradient(global const float *parts, const int count, const Layout t,
                             global const float *weights, const Mix mix, global float *gradients,
                             const int start)
{
    const int column = get_global_id(0);
    if (column >= min(mix.columns, t.channels))
        return;
    float pull = 0.0f;
    for (int c = column; c < (mix.columns == 1 ? t.channels : column + 1); c++)
        pull += total(parts, count, t, 0, c);

    const float sum = all_shares(weights, mix, column);
    const float factor = share_of(weights, mix, mix.operand, column) / sum;
    for (int operand = 0; operand < mix.operands; operand++) {
        const float share = share_of(weights, mix, operand, column);
        const float slope = mix.normalization == SOFTMAX ? share
                          : mix.normalization == RELU    ? (float)(share > mix.least) : 1.0f;
        const float own = (operand == mix.operand) - (mix.normalization == NONE ? 0.0f : factor);
        gradients[start + operand * mix.columns + column] += pull * slope * own / sum;
    }
}
