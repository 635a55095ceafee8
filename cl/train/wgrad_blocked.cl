// A convolution's weight gradient without local memory: for CPUs, and for depthwise layers.
// wgrad_tiled.cl has the formula. One work-item sums one block of weights over some rows.
//
// parts   [part][group][k][filter]; depthwise, [part][tap][channel]
// launch  dimension 0: blocks of weights; dimension 1: parts, each `part_rows` output rows
//
// ITEM_VECTORS  vectors of filters in a block, whose other side is four channels of one tap

#include "conv/convolution.cl"

#define PANEL (ITEM_VECTORS * WIDTH)

// The output columns at which a tap lies inside the map.
typedef struct {
    int first, end;
} Columns;

INLINE Columns columns_inside(const Layout in, const Layout out, const int across)
{
    const Columns columns = {
        divide_up(max(PADDING_X - across, 0), STRIDE_X),
        min(divide_up(max(in.width + PADDING_X - across, 0), STRIDE_X), out.width)};
    return columns;
}

VECTOR_KERNEL void weight_gradient_blocked(global const stored *restrict dy, const Layout out,
                                           global const stored *restrict x, const Layout in,
                                           global float *restrict parts, const int part_rows)
{
    const int channels = padded_channels(in) / GROUPS, filters = padded_channels(out) / GROUPS;
    const int item = get_global_id(0), part = get_global_id(1), terms = TAPS * channels;
    const int term = item % (terms / 4) * 4, panel = item / (terms / 4);
    const int group = panel / (filters / PANEL), filter = panel % (filters / PANEL) * PANEL;
    if (group >= GROUPS)
        return;

    const int tap = term / channels;
    const int down = tap / SIZE_X * DILATION, across = tap % SIZE_X * DILATION;
    const Columns columns = columns_inside(in, out, across);
    x += group * channels + term % channels;
    dy += group * filters + filter;

    floatv sums[4][ITEM_VECTORS];
    #pragma unroll
    for (int s = 0; s < 4 * ITEM_VECTORS; s++)
        sums[s / ITEM_VECTORS][s % ITEM_VECTORS] = 0.0f;

    const int end = min((part + 1) * part_rows, out.batch * out.height);
    for (int line = part * part_rows; line < end; line++) {
        const Patch patch =
            patch_at(WINDOW, in, line / out.height, line % out.height, columns.first);
        if (!is_inside(in, patch.row + down, 0))
            continue;
        global const stored *inputs = x + (patch.address + patch_offset(in, down, across));
        global const stored *pulls = dy + address(out, line * out.width + columns.first, 0);
        for (int column = columns.first; column < columns.end; column++) {
            #pragma unroll
            for (int v = 0; v < ITEM_VECTORS; v++) {
                const floatv pull = load_vector(pulls + v * WIDTH);
                #pragma unroll
                for (int c = 0; c < 4; c++)
                    sums[c][v] = mad((floatv)load_value(inputs + c), pull, sums[c][v]);
            }
            inputs += STRIDE_X * in.pixel_stride;
            pulls += out.pixel_stride;
        }
    }

    parts += ((part * GROUPS + group) * terms + term) * filters + filter;
    #pragma unroll
    for (int c = 0; c < 4; c++)
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++)
            store_floats(sums[c][v], parts + c * filters + v * WIDTH);
}

VECTOR_KERNEL void weight_gradient_depthwise(global const stored *restrict dy, const Layout out,
                                             global const stored *restrict x, const Layout in,
                                             global float *restrict parts, const int part_rows)
{
    const int item = get_global_id(0), part = get_global_id(1), channels = padded_channels(in);
    const int tap = item * WIDTH / channels, channel = item * WIDTH % channels;
    if (tap >= TAPS)
        return;

    const int down = tap / SIZE_X * DILATION, across = tap % SIZE_X * DILATION;
    const Columns columns = columns_inside(in, out, across);
    floatv sum = 0.0f;
    const int end = min((part + 1) * part_rows, out.batch * out.height);
    for (int line = part * part_rows; line < end; line++) {
        const Patch patch = patch_at(WINDOW, in, line / out.height, line % out.height, 0);
        if (!is_inside(in, patch.row + down, 0))
            continue;
        for (int column = columns.first; column < columns.end; column++) {
            const int input = patch.address + patch_offset(in, down, across + column * STRIDE_X);
            sum = mad(load_vector(x + (input + channel)),
                      load(dy, out, line * out.width + column, channel), sum);
        }
    }
    store_floats(sum, parts + (part * TAPS + tap) * channels + channel);
}
