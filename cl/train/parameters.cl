// The one fp32 copy of all parameters, in the .weights file's order: packing it for the kernels,
// collecting gradients into it, and the update.
//
// places  for each value of a packed array, its place among the parameters, counted from 1; 0 is
//         padding. The host makes them by packing the places themselves as it would pack weights.
//
// Gradients point downhill, as in Darknet, so they are added.
//
// ADAM  1 for Adam, 0 for SGD with momentum

#include "train/step.cl"

kernel void pack(global const float *parameters, global const int *places, const int count,
                 global float *packed)
{
    const int item = get_global_id(0);
    if (item < count)
        packed[item] = places[item] ? parameters[places[item] - 1] : 0.0f;
}

kernel void pack_halves(global const float *parameters, global const int *places, const int count,
                        global half *packed)
{
    const int item = get_global_id(0);
    if (item < count)
        vstore_half(places[item] ? parameters[places[item] - 1] : 0.0f, item, packed);
}

// parts  [part][count]
kernel void collect(global const float *restrict parts, const int part_count,
                    global const int *restrict places, const int count,
                    global float *restrict gradients)
{
    const int item = get_global_id(0);
    if (item >= count || !places[item])
        return;
    float sum = 0.0f;
    #pragma unroll 8
    for (int part = 0; part < part_count; part++)
        sum += parts[part * count + item];
    gradients[places[item] - 1] += sum;
}

// A piece of one array, and its layer's rules.
typedef struct {
    int start, count;
    int first_step;  // it stays as it is before this
    float decay, rate_factor, limit;
} Chunk;

typedef struct {
    float batch, momentum, b1, b2, eps, ema_alpha;
} OptimiserConfig;

// It clears the gradients. `carried` is SGD's momentum.
// launch  dimension 0: a chunk's values; dimension 1: chunks
kernel void update(global const Chunk *chunks, global const Step *step, const OptimiserConfig rule,
                   global const Scaling *scaling, global float *parameters, global float *gradients,
                   global float *carried, global float *means, global float *squares,
                   global float *averages)
{
    const Chunk chunk = chunks[get_global_id(1)];
    const int item = get_global_id(0), at = chunk.start + item;
    if (item >= chunk.count)
        return;

    float value = parameters[at];
    if (step->step >= chunk.first_step && !scaling->overflowed) {
        const float gradient = gradients[at] / scaling->scale + (ADAM ? 0.0f : carried[at]);
        const float pull = gradient - chunk.decay * rule.batch * value;
        const float rate = step->rate * chunk.rate_factor;
        if (ADAM) {
            means[at] = rule.b1 * means[at] + (1.0f - rule.b1) * pull;
            squares[at] = rule.b2 * squares[at] + (1.0f - rule.b2) * pull * pull;
            value += rate * means[at] * step->adam_mean_gain
                   / (sqrt(squares[at] * step->adam_square_gain) + rule.eps);
        } else {
            value += rate / rule.batch * pull;
            carried[at] = rule.momentum * pull;
        }
        if (fabs(value) > chunk.limit)
            value = copysign(chunk.limit, value);
    }
    gradients[at] = 0.0f;

    if (step->average != LEAVE) {
        const float kept = step->average == START ? value : averages[at];
        averages[at] = rule.ema_alpha * kept + (1.0f - rule.ema_alpha) * value;
    }
    parameters[at] = step->average == ADOPT ? averages[at] : value;
}

// Sharing the rolling statistics among ranks: see train/exchange.py. Their `places` count from 0.
#define STATISTICS_ARGUMENTS                                                                     \
    global const int *places, const int count, global float *before, global float *parameters, \
    global float *gradients, const float fading

kernel void remember_statistics(STATISTICS_ARGUMENTS)
{
    const int item = get_global_id(0);
    if (item < count)
        before[item] = parameters[places[item]];
}

kernel void offer_statistics(STATISTICS_ARGUMENTS)
{
    const int item = get_global_id(0);
    if (item < count)
        gradients[places[item]] = fading * (parameters[places[item]] - before[item]);
}

kernel void adopt_statistics(STATISTICS_ARGUMENTS)
{
    const int item = get_global_id(0);
    if (item < count) {
        parameters[places[item]] = before[item] + gradients[places[item]];
        gradients[places[item]] = 0.0f;
    }
}
