// Sums over all pixels, for each channel, in an order that never changes.
//
// A first kernel gives each work-item one vector of channels and one run of pixels, and writes two
// sums for it. `fold_parts` shrinks a long list of such parts, and `total` adds up the rest.
//
// parts  [part][2][padded channel]

#include "common/tensor.cl"

typedef struct {
    int part, channel, first, end;
} Run;

// Past the end of the launch, `first` is not below `end`.
INLINE Run my_run(const Layout t, const int run_length)
{
    const int item = get_global_id(0), vectors = padded_channels(t) / WIDTH, part = item / vectors;
    const int first = part * run_length;
    const Run run = {part, item % vectors * WIDTH, first, min(first + run_length, pixel_count(t))};
    return run;
}

INLINE void store_sums(global float *parts, const Layout t, const Run run, const floatv first,
                       const floatv second)
{
    parts += 2 * run.part * padded_channels(t) + run.channel;
    store_floats(first, parts);
    store_floats(second, parts + padded_channels(t));
}

// `which` picks the first or the second sum.
INLINE float total(global const float *parts, const int count, const Layout t, const int which,
                   const int channel)
{
    float sum = 0.0f;
    #pragma unroll 8
    for (int part = 0; part < count; part++)
        sum += parts[(2 * part + which) * padded_channels(t) + channel];
    return sum;
}

// The sums of x - pivot and of its square. With `pivoted` the pivot is the first pixel, which keeps
// a variance exact when the mean is large; otherwise it is zero.
VECTOR_KERNEL void sum_channels(global const stored *x, const Layout in, global float *parts,
                                const int run_length, const int pivoted)
{
    const Run run = my_run(in, run_length);
    if (run.first >= run.end)
        return;
    const floatv pivot = pivoted ? load(x, in, 0, run.channel) : 0.0f;
    floatv sum = 0.0f, squares = 0.0f;
    #pragma unroll 4
    for (int pixel = run.first; pixel < run.end; pixel++) {
        const floatv value = load(x, in, pixel, run.channel) - pivot;
        sum += value;
        squares = mad(value, value, squares);
    }
    store_sums(parts, in, run, sum, squares);
}

// Folded part p is the sum of parts p, p + folded_count, p + 2 * folded_count...
VECTOR_KERNEL void fold_parts(global const float *parts, const int count, global float *folded,
                              const int folded_count, const int part_size)
{
    const int place = get_global_id(0) * WIDTH, step = folded_count * part_size;
    if (place >= step)
        return;
    floatv sum = 0.0f;
    #pragma unroll 8
    for (int at = place; at < count * part_size; at += step)
        sum += load_floats(parts + at);
    store_floats(sum, folded + place);
}

// A bias's gradient.
kernel void add_channel_totals(global const float *parts, const int count, const Layout t,
                               global float *gradients, const int start)
{
    const int channel = get_global_id(0);
    if (channel < t.channels)
        gradients[start + channel] += total(parts, count, t, 0, channel);
}
