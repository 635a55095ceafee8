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
// state  [row][padded channel], with the rows below. The backward pass reads it too.

#include "channel_sums.cl"
#include "activations.cl"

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

// A frozen layer has no parts, and uses its rolling statistics.
kernel void finish_statistics(global const float *parts, const int count, global const stored *x,
                              const Layout in, global float *state, global float *parameters,
                              const Starts starts)
{
    const int c = get_global_id(0);
    if (c >= in.channels)
        return;  // the state's padding stays zero
    global float *rolling_mean = parameters + starts.rolling_mean + c;
    global float *rolling_variance = parameters + starts.rolling_variance + c;
    float mean = *rolling_mean, variance = *rolling_variance;
    if (count > 0) {
        const float from_pivot = total(parts, count, in, 0, c) / pixel_count(in);
        mean = load_value(x + address(in, 0, c)) + from_pivot;
        variance = total(parts, count, in, 1, c) / pixel_count(in) - from_pivot * from_pivot;
        variance = variance < 0.0f ? 0.0f : variance;  // NaN stays, so that it is noticed
        *rolling_mean = 0.99f * *rolling_mean + 0.01f * mean;
        *rolling_variance = 0.99f * *rolling_variance + 0.01f * variance;
    }
    *STATE(MEAN, c) = mean;
    *STATE(INVERSE_DEVIATION, c) = 1.0f / sqrt(variance + 1e-5f);
    *STATE(SCALE, c) = parameters[starts.scales + c];
    *STATE(BIAS, c) = parameters[starts.biases + c];
}

VECTOR_KERNEL void apply_batch_norm(global const stored *x, const Layout in, global stored *y,
                                    const Layout out, global const float *state)
{
    const Site site = my_site(out, WIDTH);
    if (site.pixel >= pixel_count(out))
        return;
    const floatv normal = normal_of(load(x, in, site.pixel, site.channel), state, in, site.channel);
    store(y, out, site.pixel, site.channel, ACTIVATION(scaled(normal, state, in, site.channel)));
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
    const Site site = my_site(out, WIDTH);
    if (site.pixel >= pixel_count(out))
        return;
    const int c = site.channel;
    const floatv normal = normal_of(load(x, in, site.pixel, c), state, in, c);
    const floatv g = load(dy, from, site.pixel, c) * SLOPE(scaled(normal, state, in, c));
    const floatv own = g - load_floats(STATE(MEAN_G, c))
                     - normal * load_floats(STATE(MEAN_G_NORMAL, c));
    const floatv gain = load_floats(STATE(SCALE, c)) * load_floats(STATE(INVERSE_DEVIATION, c));
    store(dx, out, site.pixel, c, gain * own);
}
