// Batch norm while training, with the activation that follows it.
//
//     normal = (x - mean) / sqrt(variance + 1e-5)        y = ACTIVATION(scale * normal + bias)
//
// With g = dy * SLOPE(scale * normal + bias), and means taken over the mini-batch's pixels:
//
//     dx = scale / sqrt(variance + 1e-5) * (g - mean(g) - normal * mean(g * normal))
//
// Only x is kept for the backward pass; the rest is computed again. Gradients of parameters add.
//
// state          [row][padded channel], with the rows below. The backward pass reads it too.
// ITEM_PIXELS    pixels for which a work-item computes one vector of y or of dx
// CHANNEL_ITEMS  the most work-items that share a channel in finish_statistics

#include "common/channel_sums.cl"
#include "common/activations.cl"

#define FAR_MEAN 32.0f  // deviations

enum { MEAN, INVERSE_DEVIATION, SCALE, BIAS, MEAN_G, MEAN_G_NORMAL };

// Where the layer's arrays start among all the parameters.
typedef struct {
    int biases, scales, rolling_mean, rolling_variance;
} Starts;

#define STATE(row, channel) (state + (row) * padded_channels(in) + (channel))

INLINE floatv normal_of(const floatv x, global const float *state, const Layout in, const int c)
{
    return (x - load_floats(STATE(MEAN, c))) * load_floats(STATE(INVERSE_DEVIATION, c));
}

INLINE floatv scaled(const floatv normal, global const float *state, const Layout in, const int c)
{
    return mad(normal, load_floats(STATE(SCALE, c)), load_floats(STATE(BIAS, c)));
}

// The sums of x - centre and of its square, over this item's share of a channel's pixels.
INLINE float2 sums_about(const float centre, global const stored *x, const Layout in, const int c)
{
    const int run_length = 256, step = run_length * get_local_size(0);
    float2 sums = 0.0f;
    for (int first = run_length * get_local_id(0); first < pixel_count(in); first += step) {
        float2 run = 0.0f;  // one long sum would lose digits
        #pragma unroll 8
        for (int pixel = first; pixel < min(first + run_length, pixel_count(in)); pixel++) {
            const float value = load_value(x + address(in, pixel, c)) - centre;
            run += (float2)(value, value * value);
        }
        sums += run;
    }
    return sums;
}

// The parts are sum_channels's or moments.cl's. A frozen layer has none, and uses its rolling
// statistics.
//
// A mean square less a squared mean is off by 1% once the mean is 150 deviations from the pivot. In
// trained yolov4-tiny it is at most 5.4. So a group takes one channel, and its first item does all
// the work, unless the mean is beyond FAR_MEAN: then the group reads the channel again.
kernel void finish_statistics(global const float *parts, const int count, const int pivoted,
                              global const stored *x, const Layout in, global float *state,
                              global float *parameters, const Starts starts)
{
    local float2 shares[CHANNEL_ITEMS];
    local float centre;
    local int is_far;
    const int c = get_global_id(1);  // the state's padding stays zero
    const bool is_first = get_global_id(0) == 0;  // a small device makes several groups of it
    global float *rolling_mean = parameters + starts.rolling_mean + c;
    global float *rolling_variance = parameters + starts.rolling_variance + c;
    float mean = 0.0f, variance = 0.0f;
    if (get_local_id(0) == 0)
        is_far = false;
    if (is_first && count > 0) {
        const float from_pivot = total(parts, count, in, 0, c) / pixel_count(in);
        centre = mean = (pivoted ? load_value(x + address(in, 0, c)) : 0.0f) + from_pivot;
        variance = total(parts, count, in, 1, c) / pixel_count(in) - from_pivot * from_pivot;
        is_far = fabs(from_pivot) > FAR_MEAN * sqrt(fmax(variance, 0.0f));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_far)
        shares[get_local_id(0)] = sums_about(centre, x, in, c);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_first)
        return;

    if (is_far) {
        float2 means = 0.0f;
        for (int item = 0; item < get_local_size(0); item++)
            means += shares[item] / pixel_count(in);
        mean += means.x;
        variance = means.y - means.x * means.x;
    }
    if (count > 0) {
        variance = variance < 0.0f ? 0.0f : variance;  // NaN stays, so that it is noticed
        *rolling_mean = 0.99f * *rolling_mean + 0.01f * mean;
        *rolling_variance = 0.99f * *rolling_variance + 0.01f * variance;
    } else {
        mean = *rolling_mean;
        variance = *rolling_variance;
    }
    *STATE(MEAN, c) = mean;
    *STATE(INVERSE_DEVIATION, c) = 1.0f / sqrt(variance + 1e-5f);
    *STATE(SCALE, c) = parameters[starts.scales + c];
    *STATE(BIAS, c) = parameters[starts.biases + c];
}

// Loading a whole run before any of it is stored keeps more loads in flight.
INLINE void load_run(floatv values[ITEM_PIXELS], global const stored *x, const Layout in,
                     const Run run)
{
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        values[p] = load(x, in, min(run.first + p, run.end - 1), run.channel);
}

INLINE void store_run(const floatv values[ITEM_PIXELS], global stored *y, const Layout out,
                      const Run run)
{
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        if (run.first + p < run.end)
            store(y, out, run.first + p, run.channel, values[p]);
}

VECTOR_KERNEL void apply_batch_norm(global const stored *x, const Layout in, global stored *y,
                                    const Layout out, global const float *state)
{
    const Run run = my_run(in, ITEM_PIXELS);
    if (run.first >= run.end)
        return;
    const int c = run.channel;
    floatv values[ITEM_PIXELS];
    load_run(values, x, in, run);
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        values[p] = ACTIVATION(scaled(normal_of(values[p], state, in, c), state, in, c));
    store_run(values, y, out, run);
}

VECTOR_KERNEL void sum_gradients(global const stored *restrict dy, const Layout from,
                                 global const stored *restrict x, const Layout in,
                                 global float *restrict parts, const int run_length,
                                 global const float *restrict state)
{
    const Run run = my_run(in, run_length);
    if (run.first >= run.end)
        return;
    const int c = run.channel;
    floatv sum = 0.0f, weighted = 0.0f;
    #pragma unroll 4
    for (int pixel = run.first; pixel < run.end; pixel++) {
        const floatv normal = normal_of(load(x, in, pixel, c), state, in, c);
        const floatv g = load(dy, from, pixel, c) * SLOPE(scaled(normal, state, in, c));
        sum += g;
        weighted = mad(g, normal, weighted);
    }
    store_sums(parts, in, run, sum, weighted);
}

kernel void finish_gradients(global const float *parts, const int count, const Layout in,
                             global float *state, global float *gradients, const Starts starts)
{
    const int c = get_global_id(0);
    if (c >= in.channels)
        return;
    const float sum = total(parts, count, in, 0, c), weighted = total(parts, count, in, 1, c);
    gradients[starts.biases + c] += sum;
    gradients[starts.scales + c] += weighted;
    *STATE(MEAN_G, c) = sum / pixel_count(in);
    *STATE(MEAN_G_NORMAL, c) = weighted / pixel_count(in);
}

VECTOR_KERNEL void batch_norm_gradient(global const stored *dy, const Layout from,
                                       global const stored *x, const Layout in,
                                       global stored *dx, const Layout out,
                                       global const float *state)
{
    const Run run = my_run(in, ITEM_PIXELS);
    if (run.first >= run.end)
        return;
    const int c = run.channel;
    const floatv gain = load_floats(STATE(SCALE, c)) * load_floats(STATE(INVERSE_DEVIATION, c));
    floatv inputs[ITEM_PIXELS], gradients[ITEM_PIXELS];
    load_run(inputs, x, in, run);
    load_run(gradients, dy, from, run);
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++) {
        const floatv normal = normal_of(inputs[p], state, in, c);
        const floatv g = gradients[p] * SLOPE(scaled(normal, state, in, c));
        gradients[p] = gain * (g - load_floats(STATE(MEAN_G, c))
                                 - normal * load_floats(STATE(MEAN_G_NORMAL, c)));
    }
    store_run(gradients, dx, out, run);
}
