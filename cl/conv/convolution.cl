// What every convolution family shares: the addressing of its input, and epilogue.cl.
//
// A convolution is a matrix product whose left side is never built:
//
//     sums[pixel][filter] = sum over k of patches[pixel][k] * weights[k][filter]
//
// Row `pixel` of `patches` is the input under that output pixel's window, tap by tap, with k
// counting as (tap row, tap column, channel). It is zero outside the map.
//
// SIZE_Y, SIZE_X        taps in the window
// STRIDE_Y, STRIDE_X    input pixels from one output pixel to the next
// PADDING_Y, PADDING_X  zero rows above the map and zero columns to its left
// DILATION              input pixels from one tap to the next
// IS_POINTWISE          1 if the input is the left matrix itself, so that this is a plain GEMM

#include "conv/epilogue.cl"

#define TAPS (SIZE_Y * SIZE_X)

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

// A position along k. Moving it along spares two divisions at every step of a tiled sum.
typedef struct {
    int tap_row, tap_column, channel;
} Term;

INLINE Term term_at(const int k, const int channels)
{
    const int tap = k / channels;
    const Term term = {tap / SIZE_X, tap % SIZE_X, k % channels}, only_tap = {0, 0, k};
    return TAPS == 1 ? only_tap : term;
}

INLINE void advance(Term *term, const int step, const int channels)
{
    term->channel += step;
    while (TAPS > 1 && term->channel >= channels) {
        term->channel -= channels;
        if (++term->tap_column == SIZE_X) {
            term->tap_column = 0;
            term->tap_row++;
        }
    }
}

// A tile's last step can go past the end of the sum.
INLINE bool term_exists(const Term term, const int channels)
{
    return TAPS == 1 ? term.channel < channels : term.tap_row < SIZE_Y;
}
