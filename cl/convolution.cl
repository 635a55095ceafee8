// What every convolution family shares: the addressing of its input, and the store step.
//
// A convolution is a matrix product whose left side is never built:
//
//     sums[pixel][filter] = sum over k of patches[pixel][k] * weights[k][filter]
//
// Row `pixel` of `patches` is the input under that output pixel's window, tap by tap, with k
// counting as (tap row, tap column, channel). It is zero outside the map. The store step is
//
//     y = ACTIVATION(sums + biases),  or with a shortcut,  SHORTCUT_ACTIVATION(that + shortcut).
//
// SIZE_Y, SIZE_X        taps in the window
// STRIDE_Y, STRIDE_X    input pixels from one output pixel to the next
// PADDING_Y, PADDING_X  zero rows above the map and zero columns to its left
// DILATION              input pixels from one tap to the next
// IS_POINTWISE          1 if the input is the left matrix itself, so that this is a plain GEMM
// ACTIVATION, SHORTCUT_ACTIVATION  functions of activations.cl
// HAS_SHORTCUT          1 if `shortcut` is added; otherwise it is a null pointer

#include "tensor.cl"
#include "activations.cl"

#define TAPS (SIZE_Y * SIZE_X)

// The arguments that every family's kernels start with.
#define CONVOLUTION_ARGUMENTS                                           \
    global const stored *restrict x, const Layout in,                   \
    global stored *restrict y, const Layout out,                        \
    global const stored *restrict shortcut, const Layout shortcut_layout, \
    global const stored *restrict weights, global const float *restrict biases

// The top left corner of an output pixel's window, which may lie outside the map.
typedef struct {
    int row, column, address;
} Patch;

INLINE Patch patch_at(const Layout in, const int picture, const int out_row, const int out_column)
{
    const int row = out_row * STRIDE_Y - PADDING_Y, column = out_column * STRIDE_X - PADDING_X;
    const Patch patch = {row, column, address(in, pixel_at(in, picture, row, column), 0)};
    return patch;
}

// Pixels past the end repeat the last one. Their sums are never stored, so loads need no guard.
INLINE Patch patch_of(const Layout in, const Layout out, const int pixel)
{
    const Site site = site_of(out, min(pixel, pixel_count(out) - 1), 0);
    const Patch same_pixel = {0, 0, address(in, site.pixel, 0)};
    return IS_POINTWISE ? same_pixel : patch_at(in, site.picture, site.row, site.column);
}

// `down` and `across` are input pixels from the patch's corner.
INLINE bool patch_covers(const Patch patch, const Layout in, const int down, const int across)
{
    return IS_POINTWISE || is_inside(in, patch.row + down, patch.column + across);
}

INLINE int patch_offset(const Layout in, const int down, const int across)
{
    return (down * in.width + across) * in.pixel_stride;
}

// Where results go, and what is done to them on the way.
typedef struct {
    global stored *y;
    Layout out;
    global const stored *shortcut;
    Layout shortcut_layout;
} Output;

#define OUTPUT_FROM_ARGUMENTS {y, out, shortcut, shortcut_layout}

INLINE void store_step(const Output to, const int pixel, const int filter, const floatv biased_sum)
{
    floatv value = ACTIVATION(biased_sum);
    if (HAS_SHORTCUT) {
        value += load(to.shortcut, to.shortcut_layout, pixel, filter);
        value = SHORTCUT_ACTIVATION(value);
    }
    store(to.y, to.out, pixel, filter, value);
}
