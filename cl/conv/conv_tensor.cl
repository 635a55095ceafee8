// Convolution on tensor cores: tensor_gemm.cl, fed with patches straight from the input. A stage
// holds a row of TILE_DEPTH terms for each of the tile's pixels, then one for each of its filters.
//
// weights  [group][filter][k], where k counts (tap, padded channel) and is padded with zeros to
//          `weight_terms`, a multiple of TILE_DEPTH
// launch   as conv_tiled.cl's
//
// COPY_TERMS  halves in one copy of a patch: 8, or 4 if the input's channels are only aligned to 4
// GROUPS      the convolution's groups
// IS_SPLIT    1 if the sum has several parts

#include "conv/convolution.cl"
#include "gemm/tensor_gemm.cl"
#include "conv/moments.cl"
#include "conv/split_sum.cl"

#define ROW_BYTES (2 * TILE_DEPTH)

// Work-items copy side by side along a row, and take the rows in a few rounds.
#define PATCH_COPIES_PER_ROW (TILE_DEPTH / COPY_TERMS)
#define PATCH_ROWS_PER_ROUND (GROUP_ITEMS / PATCH_COPIES_PER_ROW)
#define PATCH_ROUNDS (TILE_PIXELS / PATCH_ROWS_PER_ROUND)
#define FILTER_COPIES_PER_ROW (TILE_DEPTH / 8)
#define FILTER_ROWS_PER_ROUND (GROUP_ITEMS / FILTER_COPIES_PER_ROW)
#define FILTER_ROUNDS (TILE_FILTERS / FILTER_ROWS_PER_ROUND)

// Bytes from the start of a stage.
INLINE int place_in_stage(const uint row, const uint term)
{
    return shuffled(row, term, TILE_DEPTH);
}

// A lane's sums are columns 2t, 2t+1, 2t+8 and 2t+9 of 16. With the filters dealt out like this,
// they are four neighbours, and go to memory as one vector.
INLINE int filter_in_row(const uint row)
{
    return row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2;
}

// One bit for a row of the window and one for a column. A window has at most 16 of each.
INLINE uint tap_bits(const int row, const int column) { return 1u << row | 0x10000u << column; }

// The rows and columns of a patch that lie inside the map.
INLINE uint covered_bits(const Patch patch, const Layout in)
{
    uint bits = 0;
    #pragma unroll
    for (int row = 0; row < SIZE_Y; row++)
        bits |= ((uint)(patch.row + row * DILATION) < (uint)in.height) << row;
    #pragma unroll
    for (int column = 0; column < SIZE_X; column++)
        bits |= ((uint)(patch.column + column * DILATION) < (uint)in.width) << (16 + column);
    return bits;
}

struct Feed {
    int patches[PATCH_ROUNDS];  // their addresses
    uint covered[PATCH_ROUNDS];
    Term term;
    int filters[FILTER_ROUNDS];  // the addresses of their weights
    global const stored *x, *weights;
};

INLINE void start_stage(local uchar *stage, Feed *feed, const Layout in, const uint item)
{
    const int channels = padded_channels(in) / GROUPS;
    const Term term = feed->term;
    const int down = term.tap_row * DILATION, across = term.tap_column * DILATION;
    global const stored *x = feed->x + (patch_offset(in, down, across) + term.channel);
    const uint tap = tap_bits(term.tap_row, term.tap_column);
    #pragma unroll
    for (int round = 0; round < PATCH_ROUNDS; round++) {
        const uint row = item / PATCH_COPIES_PER_ROW + round * PATCH_ROWS_PER_ROUND;
        const bool is_covered = IS_POINTWISE || (feed->covered[round] & tap) == tap;
        start_copy(stage + place_in_stage(row, item % PATCH_COPIES_PER_ROW * COPY_TERMS),
                   x + feed->patches[round], 2 * COPY_TERMS,
                   is_covered && term_exists(term, channels));
    }
    #pragma unroll
    for (int round = 0; round < FILTER_ROUNDS; round++) {
        const uint row = TILE_PIXELS + item / FILTER_COPIES_PER_ROW + round * FILTER_ROWS_PER_ROUND;
        start_copy(stage + place_in_stage(row, item % FILTER_COPIES_PER_ROW * 8),
                   feed->weights + feed->filters[round], 16, true);
    }
    advance(&feed->term, TILE_DEPTH, channels);
    feed->weights += TILE_DEPTH;
}

INLINE void load_slice(Slice *slice, local const uchar *stage, const int term, const uint item,
                       local Exchange *exchange)
{
    const uint lane = item % WARP, filter_row = warp_left(item) + lane / 16 * 8 + lane % 8;
    local const uchar *patches =
        stage + place_in_stage(warp_top(item) + lane % 16, term + lane / 16 * 8);
    local const uchar *filters =
        stage + place_in_stage(TILE_PIXELS + filter_row, term + lane / 8 % 2 * 8);
    UNROLLED
    for (int p = 0; p < SQUARES_DOWN; p++)
        slice->patches[p] = load_fragment(patches + p * 16 * ROW_BYTES, exchange);
    UNROLLED
    for (int f = 0; f < SQUARES_ACROSS; f++)
        slice->filters[f] = load_fragment(filters + f * 16 * ROW_BYTES, exchange);
}

VECTOR_KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void convolve_tensor(CONVOLUTION_ARGUMENTS, global float *restrict parts, const int weight_terms,
                     global float *restrict moments)
{
    local uint4 memory[RING_VECTORS];
    local Exchange exchange;

    const uint item = get_local_id(0), tile = my_group(GROUP_ITEMS);
    const int group = GROUPS > 1 ? get_group_id(1) : 0;
    const int part = get_group_id(2), part_count = get_num_groups(2);
    const int channels = padded_channels(in) / GROUPS, filters = padded_channels(out) / GROUPS;
    const uint tiles_across = divide_up(filters, TILE_FILTERS);
    const int first_pixel = tile / tiles_across * TILE_PIXELS;
    const int first_filter = tile % tiles_across * TILE_FILTERS;

    const uint all_steps = divide_up(TAPS * channels, TILE_DEPTH);
    const int first_step = all_steps * part / part_count;
    const int steps = all_steps * (part + 1) / part_count - first_step;

    Feed feed;
    feed.x = x + group * channels;
    feed.weights = weights + (first_step * TILE_DEPTH + item % FILTER_COPIES_PER_ROW * 8);
    feed.term = term_at(first_step * TILE_DEPTH + item % PATCH_COPIES_PER_ROW * COPY_TERMS,
                        channels);
    #pragma unroll
    for (int round = 0; round < PATCH_ROUNDS; round++) {
        const int row = item / PATCH_COPIES_PER_ROW + round * PATCH_ROWS_PER_ROUND;
        const Patch patch = patch_of(in, out, first_pixel + row);
        feed.patches[round] = patch.address;
        feed.covered[round] = covered_bits(patch, in);
    }
    // Like pixels, filters past the end repeat the last one.
    #pragma unroll
    for (int round = 0; round < FILTER_ROUNDS; round++) {
        const int row = item / FILTER_COPIES_PER_ROW + round * FILTER_ROWS_PER_ROUND;
        const int filter = min(first_filter + filter_in_row(row), filters - 1);
        feed.filters[round] = (group * filters + filter) * weight_terms;
    }

    Sums sums[SQUARES_DOWN][SQUARES_ACROSS];
    sum_steps(sums, memory, &feed, steps, in, item, &exchange);

    // Without branches until the stores, a whole column's shortcuts are loaded at once.
    const Output output = OUTPUT_FROM_ARGUMENTS;
    const int top = first_pixel + warp_top(item) + item % WARP / 4, last = pixel_count(out) - 1;
    Moments mine[SQUARES_ACROSS];
    #pragma unroll
    for (int f = 0; f < SQUARES_ACROSS; f++) {
        mine[f] = no_moments();
        const int column = first_filter + warp_left(item) + 16 * f + item % 4 * 4;
        const int filter = group * filters + min(column, filters - 4);
        const float4 bias = load_floats(biases + filter);
        float4 values[2 * SQUARES_DOWN];
        #pragma unroll
        for (int row = 0; row < 2 * SQUARES_DOWN; row++) {
            values[row] = row % 2 ? sums[row / 2][f].lower : sums[row / 2][f].upper;
            if (!IS_SPLIT)
                values[row] = activated(output, min(top + 8 * row, last), filter,
                                        values[row] + bias);
        }
        #pragma unroll
        for (int row = 0; row < 2 * SQUARES_DOWN; row++) {
            if (top + 8 * row > last || column >= filters)
                continue;
            measure(&mine[f], values[row]);
            if (IS_SPLIT)
                store_part(parts, out, part, top + 8 * row, filter, values[row]);
            else
                store(y, out, top + 8 * row, filter, values[row]);
        }
    }

    if (MEASURES) {
        const Table table = {TILE_PIXELS / WARP_PIXELS * 8, TILE_FILTERS / 4,
                             warp_top(item) / WARP_PIXELS * 8 + item % WARP / 4,
                             warp_left(item) / 4 + item % 4, 4, SQUARES_ACROSS};
        const Moments all = column_moments((local float4 *)memory, table, mine);
        const int column = first_filter + 4 * item;
        if (item < table.columns && column < filters)
            store_moments(moments, out, tile / tiles_across, group * filters + column, all);
    }
}
