// A convolution's weight gradient on tensor cores: tensor_gemm.cl, summing over pixels.
// wgrad_tiled.cl has the formula, `parts` and the launch; the tile's "pixels" are terms k here too.
//
// A stage holds TILE_DEPTH pixels as they lie in memory: a row of patches for each, then a row of
// dy for each. Both are transposed as they are loaded into fragments.
//
// COPY_TERMS  halves in one copy: 8, or 4 if the input's or dy's channels are only aligned to 4

#include "conv/convolution.cl"
#include "gemm/tensor_gemm.cl"

#define PATCH_COPIES_PER_ROW (TILE_PIXELS / COPY_TERMS)
#define PATCH_ROWS_PER_ROUND (GROUP_ITEMS / PATCH_COPIES_PER_ROW)
#define PATCH_ROUNDS (TILE_DEPTH / PATCH_ROWS_PER_ROUND)
#define DY_COPIES_PER_ROW (TILE_FILTERS / COPY_TERMS)
#define DY_ROWS_PER_ROUND (GROUP_ITEMS / DY_COPIES_PER_ROW)
#define DY_ROUNDS (TILE_DEPTH / DY_ROWS_PER_ROUND)
#define DY_START (2 * TILE_DEPTH * TILE_PIXELS)

// A work-item always copies the same terms and filters, of ever later pixels.
struct Feed {
    Site sites[PATCH_ROUNDS], step;
    int down, across, dy_pixel;
    Layout out;
    global const stored *x, *dy;
};

// Addition with carries, which spares two divisions for every copy.
INLINE void move_site(Site *site, const Site step, const Layout t)
{
    const int to_row = site->column + step.column >= t.width;
    const int to_picture = site->row + step.row + to_row >= t.height;
    site->pixel += step.pixel;
    site->column += step.column - to_row * t.width;
    site->row += step.row + to_row - to_picture * t.height;
    site->picture += step.picture + to_picture;
}

INLINE void start_stage(local uchar *stage, Feed *feed, const Layout in, const uint item)
{
    #pragma unroll
    for (int round = 0; round < PATCH_ROUNDS; round++) {
        const uint row = item / PATCH_COPIES_PER_ROW + round * PATCH_ROWS_PER_ROUND;
        const Site site = feed->sites[round];
        const Patch patch = patch_at(in, site.picture, site.row, site.column);
        start_copy(stage + shuffled(row, item % PATCH_COPIES_PER_ROW * COPY_TERMS, TILE_PIXELS),
                   feed->x + (IS_POINTWISE ? address(in, site.pixel, 0) : patch.address),
                   2 * COPY_TERMS,
                   site.pixel < pixel_count(feed->out) &&
                       patch_covers(patch, in, feed->down, feed->across));
        move_site(&feed->sites[round], feed->step, feed->out);
    }
    #pragma unroll
    for (int round = 0; round < DY_ROUNDS; round++) {
        const uint row = item / DY_COPIES_PER_ROW + round * DY_ROWS_PER_ROUND;
        const int pixel = feed->dy_pixel + row, column = item % DY_COPIES_PER_ROW * COPY_TERMS;
        start_copy(stage + DY_START + shuffled(row, column, TILE_FILTERS),
                   feed->dy + address(feed->out, pixel, 0), 2 * COPY_TERMS,
                   pixel < pixel_count(feed->out));
    }
    feed->dy_pixel += TILE_DEPTH;
}

INLINE void load_slice(Slice *slice, local const uchar *stage, const int pixel, const uint item,
                       local Exchange *exchange)
{
    const uint lane = item % WARP;
    UNROLLED
    for (int p = 0; p < SQUARES_DOWN; p++) {
        const uint term = warp_top(item) + 16 * p + lane / 8 % 2 * 8;
        const int place = shuffled(pixel + lane / 16 * 8 + lane % 8, term, TILE_PIXELS);
        slice->patches[p] = load_transposed(stage + place, exchange);
    }
    UNROLLED
    for (int f = 0; f < SQUARES_ACROSS; f++) {
        const uint filter = warp_left(item) + 16 * f + lane / 16 * 8;
        const int place = DY_START + shuffled(pixel + lane % 16, filter, TILE_FILTERS);
        slice->filters[f] = load_transposed(stage + place, exchange);
    }
}

VECTOR_KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void weight_gradient_tensor(global const stored *restrict dy, const Layout out,
                            global const stored *restrict x, const Layout in,
                            global float *restrict parts)
{
    local uint4 memory[RING_VECTORS];
    local Exchange exchange;

    const uint item = get_local_id(0), tile = my_group(GROUP_ITEMS);
    const int group = get_group_id(1), part = get_group_id(2), part_count = get_num_groups(2);
    const int channels = padded_channels(in) / GROUPS, filters = padded_channels(out) / GROUPS;
    const int terms = TAPS * channels;
    const uint tiles_across = divide_up(filters, TILE_FILTERS);
    const int first_term = tile / tiles_across * TILE_PIXELS;
    const int first_filter = tile % tiles_across * TILE_FILTERS;

    const int all_steps = divide_up(pixel_count(out), TILE_DEPTH);
    const int first_step = start_of_part(all_steps, part, part_count);
    const int steps = start_of_part(all_steps, part + 1, part_count) - first_step;

    // Terms and filters past the end repeat the last ones, and are never stored.
    const int my_term = first_term + item % PATCH_COPIES_PER_ROW * COPY_TERMS;
    const int my_filter = first_filter + item % DY_COPIES_PER_ROW * COPY_TERMS;
    const Term term = term_at(min(my_term, terms - COPY_TERMS), channels);
    Feed feed;
    feed.down = term.tap_row * DILATION;
    feed.across = term.tap_column * DILATION;
    feed.x = x + (group * channels + term.channel + patch_offset(in, feed.down, feed.across));
    feed.dy = dy + (group * filters + min(my_filter, filters - COPY_TERMS));
    feed.dy_pixel = first_step * TILE_DEPTH;
    feed.out = out;
    feed.step = site_of(out, TILE_DEPTH, 0);
    #pragma unroll
    for (int round = 0; round < PATCH_ROUNDS; round++) {
        const int row = item / PATCH_COPIES_PER_ROW + round * PATCH_ROWS_PER_ROUND;
        feed.sites[round] = site_of(out, feed.dy_pixel + row, 0);
    }

    Sums sums[SQUARES_DOWN][SQUARES_ACROSS];
    sum_steps(sums, memory, &feed, steps, in, item, &exchange);

    parts += (part * GROUPS + group) * terms * filters;
    #pragma unroll
    for (int row = 0; row < 2 * SQUARES_DOWN; row++)
        #pragma unroll
        for (int pair = 0; pair < 2 * SQUARES_ACROSS; pair++) {
            const int k = first_term + warp_top(item) + 8 * row + item % WARP / 4;
            const int filter = first_filter + warp_left(item) + 8 * pair + item % 4 * 2;
            const Sums square = sums[row / 2][pair / 2];
            const float4 both = row % 2 ? square.lower : square.upper;
            if (k < terms && filter < filters)
                *(global float2 *)(parts + (k * filters + filter)) = pair % 2 ? both.zw : both.xy;
        }
}
