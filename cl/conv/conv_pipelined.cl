// Convolution for FPGAs: one work-item, whose loops become pipelines that start a turn every cycle.
//
// Every kernel costs its own part of the chip, so this one engine serves all layers. Their geometry
// is an argument, and it only sums: add_parts.cl takes the epilogue. With a 1x1 window it is a
// plain GEMM. Three tiles lie in on-chip memory:
//
//                               TILE_FILTERS
//                             +--+--+--+--+        Each cycle takes one pixel through one block of
//                  TILE_TERMS |##|  |  |  |        weights (##), TERM_LANES x FILTER_LANES, with a
//                             |  | weights|        multiplier for each. Pixels change fastest, so a
//                 +--+--+--+  +--+--+--+--+        sum has left the adders' pipeline before it is
//     TILE_PIXELS |==|  |  |  |==|  |  |  |        needed again.
//                 | patches|  |  | sums|  |
//                 +--+--+--+  +--+--+--+--+
//
// weights  [group][k][filter], padded with zeros to whole blocks
// parts    [pixel][padded filter]
// tiles    of the output, counted as [group][pixels][filters]
//
// TERM_LANES, FILTER_LANES               multiples of 4
// TILE_PIXELS, TILE_TERMS, TILE_FILTERS  the last two are whole blocks
// LATENCY                                the fewest cycles between two uses of one sum

#include "common/tensor.cl"

#define LANE_VECTORS (FILTER_LANES / 4)

typedef struct {
    int size_y, size_x, stride_y, stride_x, padding_y, padding_x, dilation, groups;
} Geometry;

// The part of one axis that a tile holds.
typedef struct {
    int first, count;
} Range;

typedef float4 Patches[TILE_PIXELS][TILE_TERMS / 4];
typedef float4 Weights[TILE_TERMS][TILE_FILTERS / 4];
typedef float4 Sums[TILE_PIXELS][TILE_FILTERS / 4];

INLINE Range range_from(const int first, const int end, const int most)
{
    const Range range = {first, min(end - first, most)};
    return range;
}

// Four terms a cycle. Those outside the map or past the end of the sum are zero.
INLINE void load_patches(local Patches patches, global const stored *x, const Layout in,
                         const Layout out, const Geometry g, const Range pixels, const Range terms)
{
    const int channels = padded_channels(in) / g.groups, first_tap = terms.first / channels;
    for (int p = 0; p < pixels.count; p++) {
        const Site site = site_of(out, min(pixels.first + p, pixel_count(out) - 1), 0);
        int tap_row = first_tap / g.size_x, tap_column = first_tap % g.size_x;
        int channel = terms.first % channels;
        for (int quad = 0; quad < terms.count / 4; quad++) {
            const int row = site.row * g.stride_y - g.padding_y + tap_row * g.dilation;
            const int column = site.column * g.stride_x - g.padding_x + tap_column * g.dilation;
            float4 values = 0.0f;
            if (tap_row < g.size_y && is_inside(in, row, column))
                values = load(x, in, pixel_at(in, site.picture, row, column), channel);
            patches[p][quad] = values;

            channel = channel + 4 < channels ? channel + 4 : 0;
            tap_column += channel == 0;
            tap_row += tap_column == g.size_x;
            tap_column = tap_column == g.size_x ? 0 : tap_column;
        }
    }
}

// One row of a block a cycle.
INLINE void load_weights(local Weights tile, global const stored *weights, const int row_length,
                         const Range terms, const Range filters)
{
    for (int k = 0; k < terms.count; k++)
        for (int filter = 0; filter < filters.count; filter += FILTER_LANES) {
            const int start = (terms.first + k) * row_length + filters.first + filter;
            #pragma unroll
            for (int v = 0; v < LANE_VECTORS; v++)
                tile[k][filter / 4 + v] = load_vector(weights + start + 4 * v);
        }
}

// One loop, not three, so that the pipeline never drains within a tile.
INLINE void multiply_tiles(local Sums sums, local Patches patches, local Weights weights,
                           const Range pixels, const Range terms, const Range filters)
{
    const int turns = pixels.count * (filters.count / FILTER_LANES) * (terms.count / TERM_LANES);
    int p = 0, filter = 0, k = 0;
    #pragma ivdep safelen(LATENCY)
    for (int turn = 0; turn < turns; turn++) {
        #pragma unroll
        for (int v = 0; v < LANE_VECTORS; v++) {
            const int vector = filter / 4 + v;
            float4 sum = 0.0f;
            #pragma unroll
            for (int lane = 0; lane < TERM_LANES; lane += 4) {
                const float4 inputs = patches[p][(k + lane) / 4];
                sum = mad((float4)inputs.x, weights[k + lane + 0][vector], sum);
                sum = mad((float4)inputs.y, weights[k + lane + 1][vector], sum);
                sum = mad((float4)inputs.z, weights[k + lane + 2][vector], sum);
                sum = mad((float4)inputs.w, weights[k + lane + 3][vector], sum);
            }
            sums[p][vector] = terms.first + k == 0 ? sum : sums[p][vector] + sum;
        }
        p = p + 1 < pixels.count ? p + 1 : 0;
        filter += p == 0 ? FILTER_LANES : 0;
        k += filter == filters.count ? TERM_LANES : 0;
        filter = filter == filters.count ? 0 : filter;
    }
}

INLINE void store_sums(local Sums sums, global float *parts, const Layout out,
                       const int group_filters, const Range pixels, const Range filters)
{
    for (int p = 0; p < min(pixels.count, pixel_count(out) - pixels.first); p++)
        for (int f = 0; f < min(filters.count, group_filters - filters.first); f += 4)
            store_floats(sums[p][f / 4],
                         parts + ((pixels.first + p) * padded_channels(out) + filters.first + f));
}

VECTOR_KERNEL __attribute__((reqd_work_group_size(1, 1, 1)))
void convolve_pipelined(global const stored *restrict x, const Layout in,
                        global const stored *restrict weights, global float *restrict parts,
                        const Layout out, const Geometry g,
                        const int first_tile, const int end_tile)
{
    local Patches patch_tile;
    local Weights weight_tile;
    local Sums sums;

    const int channels = padded_channels(in) / g.groups;
    const int group_filters = padded_channels(out) / g.groups;
    const int all_terms = divide_up(g.size_y * g.size_x * channels, TERM_LANES) * TERM_LANES;
    const int all_filters = divide_up(group_filters, FILTER_LANES) * FILTER_LANES;
    const int down = divide_up(pixel_count(out), TILE_PIXELS);
    const int across = divide_up(all_filters, TILE_FILTERS);

    for (int tile = first_tile; tile < end_tile; tile++) {
        const int group = tile / across / down, pixel = tile / across % down * TILE_PIXELS;
        // A short last tile repeats its last pixel until it covers the latency.
        const Range pixels = range_from(pixel, max(pixel_count(out), pixel + LATENCY), TILE_PIXELS);
        const Range filters = range_from(tile % across * TILE_FILTERS, all_filters, TILE_FILTERS);
        for (int term = 0; term < all_terms; term += TILE_TERMS) {
            const Range terms = range_from(term, all_terms, TILE_TERMS);
            load_patches(patch_tile, x + group * channels, in, out, g, pixels, terms);
            load_weights(weight_tile, weights + group * all_terms * all_filters, all_filters,
                         terms, filters);
            multiply_tiles(sums, patch_tile, weight_tile, pixels, terms, filters);
        }
        store_sums(sums, parts + group * group_filters, out, group_filters, pixels, filters);
    }
}
