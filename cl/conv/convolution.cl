// What every convolution family shares: the addressing of its input, and epilogue.cl.
//
// A convolution is a matrix product whose left side is never built:
//
//     sums[pixel][filter] = sum over k of patches[pixel][k] * weights[k][filter]
//
// Row `pixel` of `patches` is the input under that output pixel's window, tap by tap, with k
// counting as (tap row, tap column, channel). It is zero outside the map.
//
// SIZE_Y, SIZE_X, STRIDE_Y, STRIDE_X, PADDING_Y, PADDING_X, DILATION, IS_POINTWISE  its Window

#include "conv/epilogue.cl"
#include "common/window.cl"

#define WINDOW \
    (Window){SIZE_Y, SIZE_X, STRIDE_Y, STRIDE_X, PADDING_Y, PADDING_X, DILATION, IS_POINTWISE}
#define TAPS (SIZE_Y * SIZE_X)

// All of a convolution, for the functions that a chain calls too.
typedef struct {
    global const stored *x;
    Layout in;
    Window window;
    global const stored *weights;
    global const float *biases;
    Output to;
} Convolution;

#define CONVOLUTION_FROM_ARGUMENTS {x, in, WINDOW, weights, biases, OUTPUT_FROM_ARGUMENTS}

// The top left corner of an output pixel's window, which may lie outside the map.
typedef struct {
    int row, column, address;
} Patch;

INLINE Patch patch_at(const Window window, const Layout in, const int picture, const int out_row,
                      const int out_column)
{
    const int row = out_row * window.stride_y - window.padding_y;
    const int column = out_column * window.stride_x - window.padding_x;
    const Patch patch = {row, column, address(in, pixel_at(in, picture, row, column), 0)};
    return patch;
}

// Pixels past the end repeat the last one. Their sums are never stored, so loads need no guard.
INLINE Patch patch_of(const Window window, const Layout in, const Layout out, const int pixel)
{
    const Site site = site_of(out, min(pixel, pixel_count(out) - 1), 0);
    const Patch same_pixel = {0, 0, address(in, site.pixel, 0)};
    return window.is_pointwise ? same_pixel
                               : patch_at(window, in, site.picture, site.row, site.column);
}

// `down` and `across` are input pixels from the patch's corner.
INLINE bool patch_covers(const Window window, const Patch patch, const Layout in, const int down,
                         const int across)
{
    return window.is_pointwise || is_inside(in, patch.row + down, patch.column + across);
}

INLINE int patch_offset(const Layout in, const int down, const int across)
{
    return (down * in.width + across) * in.pixel_stride;
}

// A position along k. Moving it along spares two divisions at every step of a tiled sum.
typedef struct {
    int tap_row, tap_column, channel;
} Term;

INLINE Term term_at(const Window window, const int k, const int channels)
{
    const uint tap = (uint)k / channels, tap_row = tap / window.size_x;
    const Term term = {tap_row, tap - tap_row * window.size_x, k - tap * channels};
    const Term only_tap = {0, 0, k};
    return window.is_pointwise ? only_tap : term;
}

// Addition with carries.
INLINE void advance(const Window window, Term *term, const Term step, const int channels)
{
    term->channel += step.channel;
    if (window.is_pointwise)
        return;
    const int to_column = term->channel >= channels;
    const int to_row = term->tap_column + step.tap_column + to_column >= window.size_x;
    term->channel -= to_column ? channels : 0;
    term->tap_column += step.tap_column + to_column - (to_row ? window.size_x : 0);
    term->tap_row += step.tap_row + to_row;
}

// A tile's last step can go past the end of the sum.
INLINE bool term_exists(const Window window, const Term term, const int channels)
{
    return window.is_pointwise ? term.channel < channels : term.tap_row < window.size_y;
}
