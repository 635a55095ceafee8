// Operations that divide by a sum. One work-item computes one whole sum and all that it divides.

#include "common/tensor.cl"

// [softmax], in each of `groups` equal runs of a picture's values in CHW order. The output is 1x1.
kernel void softmax(global const stored *x, const Layout in, global stored *y, const Layout out,
                    const int groups, const float temperature)
{
    const int item = get_global_id(0), picture = item / groups, length = out.channels / groups;
    const int first = item % groups * length, end = first + length;
    if (picture >= out.batch)
        return;

    float largest = -FLT_MAX, sum = 0.0f;
    for (int i = first; i < end; i++)
        largest = max(largest, load_value(x + address_in_planes(in, picture, i)));
    for (int i = first; i < end; i++)
        sum += exp((load_value(x + address_in_planes(in, picture, i)) - largest) / temperature);
    for (int i = first; i < end; i++) {
        const float value = load_value(x + address_in_planes(in, picture, i));
        store_value(exp((value - largest) / temperature) / sum, y + address(out, picture, i));
    }

    if (end == out.channels)
        for (int i = end; i < padded_channels(out); i++)
            store_value(0.0f, y + address(out, picture, i));
}

INLINE float weight_of(const float value, const bool exponential, const float largest)
{
    return exponential ? exp(value - largest) : max(value, 0.0f);
}

// The normalize_channels activations, over the channels of each pixel.
kernel void normalize_channels(global const stored *x, const Layout in, global stored *y,
                               const Layout out, const int exponential, const int subtract_largest)
{
    const int pixel = get_global_id(0);
    if (pixel >= pixel_count(out))
        return;
    x += address(in, pixel, 0);
    y += address(out, pixel, 0);

    float largest = subtract_largest ? -FLT_MAX : 0.0f, sum = 1e-4f;
    for (int c = 0; subtract_largest && c < out.channels; c++)
        largest = max(largest, load_value(x + c));
    for (int c = 0; c < out.channels; c++)
        sum += weight_of(load_value(x + c), exponential, largest);
    for (int c = 0; c < padded_channels(out); c++) {
        const float share = weight_of(load_value(x + c), exponential, largest) / sum;
        store_value(c < out.channels ? share : 0.0f, y + c);
    }
}

// The derivative of y = weight / sum, with the subtracted maximum taken as a constant.
kernel void normalize_channels_gradient(global const stored *dy, const Layout from,
                                        global const stored *x, const Layout in,
                                        global stored *dx, const Layout out,
                                        const int exponential, const int subtract_largest)
{
    const int pixel = get_global_id(0);
    if (pixel >= pixel_count(out))
        return;
    dy += address(from, pixel, 0);
    x += address(in, pixel, 0);
    dx += address(out, pixel, 0);

    float largest = subtract_largest ? -FLT_MAX : 0.0f, sum = 1e-4f, along = 0.0f;
    for (int c = 0; subtract_largest && c < out.channels; c++)
        largest = max(largest, load_value(x + c));
    for (int c = 0; c < out.channels; c++) {
        sum += weight_of(load_value(x + c), exponential, largest);
        along += weight_of(load_value(x + c), exponential, largest) * load_value(dy + c);
    }
    for (int c = 0; c < padded_channels(out); c++) {
        const float value = load_value(x + c);
        const float slope = exponential ? weight_of(value, true, largest) : (float)(value > 0.0f);
        store_value(c < out.channels ? slope * (load_value(dy + c) - along / sum) / sum : 0.0f,
                    dx + c);
    }
}
