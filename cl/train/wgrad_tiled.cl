// A convolution's weight gradient for GPUs: the local-tiled GEMM of gemm.cl, summing over pixels.
//
//     gradient[k][filter] = sum over pixels of patches[pixel][k] * dy[pixel][filter]
//
// So the tile's rows ("pixels" in gemm.cl) are terms k here, and its depth is pixels. Both sides
// are contiguous along the tile, and neither is transposed on its way into local memory.
//
// parts   [part][group][k][filter]; `collect` in parameters.cl adds them up
// launch  dimension 0: tiles; dimension 1: the convolution's groups; dimension 2: parts of the sum

#include "conv/convolution.cl"
#include "gemm/gemm.cl"

#define PATCH_VECTORS_PER_PIXEL (TILE_PIXELS / 4)
#define PATCH_PIXELS_PER_ROUND (GROUP_ITEMS / PATCH_VECTORS_PER_PIXEL)

// Moving a site along spares two divisions for every load.
INLINE void advance_site(Site *site, const Layout t)
{
    site->column += TILE_DEPTH;
    while (site->column >= t.width) {
        site->column -= t.width;
        if (++site->row == t.height) {
            site->row = 0;
            site->picture++;
        }
    }
}

// Pixels past the end give zeros for the patches, so their dy can be any finite value.
INLINE void fetch(Fetched *fetched, global const stored *x, const Layout in, Site sites[A_ROUNDS],
                  const int down, const int across, global const stored *dy, const Layout out,
                  const int dy_pixel)
{
    #pragma unroll
    for (int round = 0; round < A_ROUNDS; round++) {
        const Site site = sites[round];
        const Patch patch = patch_at(WINDOW, in, site.picture, site.row, site.column);
        fetched->a[round] = 0.0f;
        if (site.picture < out.batch && patch_covers(WINDOW, patch, in, down, across))
            fetched->a[round] = load_vector(x + (patch.address + patch_offset(in, down, across)));
        advance_site(&sites[round], out);
    }
    #pragma unroll
    for (int round = 0; round < B_ROUNDS; round++) {
        const int pixel = min(dy_pixel + round * B_ROWS_PER_ROUND, pixel_count(out) - 1);
        fetched->b[round] = load(dy, out, pixel, 0);
    }
}

VECTOR_KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void weight_gradient_tiled(global const stored *restrict dy, const Layout out,
                           global const stored *restrict x, const Layout in,
                           global float *restrict parts)
{
    local float4 memory[LOCAL_VECTORS];
    local Tiles *tiles = (local Tiles *)memory;

    const int item = get_local_id(0), tile = my_group(GROUP_ITEMS), group = get_group_id(1);
    const int part = get_group_id(2), part_count = get_num_groups(2);
    const int channels = padded_channels(in) / GROUPS, filters = padded_channels(out) / GROUPS;
    const int terms = TAPS * channels, tiles_across = divide_up(filters, TILE_FILTERS);
    const int first_term = tile / tiles_across * TILE_PIXELS;
    const int first_filter = tile % tiles_across * TILE_FILTERS;

    const int all_steps = divide_up(pixel_count(out), TILE_DEPTH);
    const int first_step = start_of_part(all_steps, part, part_count);
    const int steps = start_of_part(all_steps, part + 1, part_count) - first_step;

    // Terms and filters past the end repeat the last ones, and are never stored.
    const int my_vector = item % PATCH_VECTORS_PER_PIXEL, my_pixel = item / PATCH_VECTORS_PER_PIXEL;
    const int term = min(first_term + 4 * my_vector, terms - 4), tap = term / channels;
    const int down = tap / SIZE_X * DILATION, across = tap % SIZE_X * DILATION;
    x += group * channels + term % channels;
    dy += group * filters + min(first_filter + b_column(item), filters - 4);
    int dy_pixel = first_step * TILE_DEPTH + b_term(item, 0);
    Site sites[A_ROUNDS];
    #pragma unroll
    for (int round = 0; round < A_ROUNDS; round++)
        sites[round] =
            site_of(out, first_step * TILE_DEPTH + my_pixel + round * PATCH_PIXELS_PER_ROUND, 0);

    Block sums;
    Fetched fetched;
    clear_block(&sums);
    fetch(&fetched, x, in, sites, down, across, dy, out, dy_pixel);
    for (int step = 0; step < steps; step++) {
        local Tiles *now = &tiles[step & 1];
        #pragma unroll
        for (int round = 0; round < A_ROUNDS; round++)
            now->a[my_pixel + round * PATCH_PIXELS_PER_ROUND][my_vector] = fetched.a[round];
        fill_right_tile(now, &fetched, item);
        barrier(CLK_LOCAL_MEM_FENCE);
        dy_pixel += TILE_DEPTH;
        if (step + 1 < steps)
            fetch(&fetched, x, in, sites, down, across, dy, out, dy_pixel);
        multiply_tiles(now, &sums, item);
    }

    join_teams(memory, &sums, item);

    parts += (part * GROUPS + group) * terms * filters;
    #pragma unroll
    for (int p = 0; p < OWN_ROWS; p++)
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++) {
            const int k = first_term + block_row(item, own_row(item, p));
            const int filter = first_filter + block_column(item, v);
            if (k < terms && filter < filters)
                store_floats(sums.at[p][v], parts + (k * filters + filter));
        }
}
