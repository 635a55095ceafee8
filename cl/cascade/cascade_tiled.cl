// A cascade for GPUs. A work-group takes one tile of any level, from grey pixels to hits, and keeps
// it in local memory throughout.
//
// About half of the windows fail each stage, so the survivors are listed anew after each. While
// they are many, a work-item takes whole windows. As they thin out, several items share a window's
// trees, and in the last stages the whole group works on one.
//
// GROUP_ITEMS   work-items in a group
// MOST_SHARERS  that one window may have
// IS_LOCAL      0 for a window too large for that: each group's planes then lie in `scratch`

#if IS_LOCAL
#define PLANE local
#define PLANE_FENCE CLK_LOCAL_MEM_FENCE
#define OWN_PLANES(name) local uint name[PLANES * PLANE_WORDS]
#else
#define PLANE global
#define PLANE_FENCE (CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)
#define OWN_PLANES(name) global uint *name = scratch + get_group_id(0) * (PLANES * PLANE_WORDS)
#endif

#include "cascade/cascade.cl"

#define WINDOWS (TILE_COLUMNS * TILE_ROWS)

INLINE void integrate(PLANE uint *planes, const Tile *tile, global const uchar *grey,
                      const int grey_width, global const int *taps, const uint item)
{
    for (uint cell = item; cell < tile->cells_down * ROW_WORDS; cell += GROUP_ITEMS) {
        const int x = cell % ROW_WORDS, y = cell / ROW_WORDS;
        if (x >= tile->cells_across)
            continue;
        const uint pixel =
            resized(grey, grey_width, column_tap(taps, tile, x), row_tap(taps, tile, y));
        planes[cell_at(tile, x, y)] = pixel;
        if (!IS_LBP)
            planes[SQUARES + cell_at(tile, x, y)] = pixel * pixel;
    }
    barrier(PLANE_FENCE);

    // ROW_WORDS is odd, so neither pass has a conflict of banks.
    const int summed = IS_LBP ? 1 : 2;
    for (int line = item; line < summed * tile->cells_down; line += GROUP_ITEMS) {
        PLANE uint *plane = planes + line / tile->cells_down * PLANE_WORDS;
        const int y = line % tile->cells_down;
        uint sum = 0;
        #pragma unroll 4
        for (int x = 0; x < tile->cells_across; x++)
            plane[cell_at(tile, x, y)] = sum += plane[cell_at(tile, x, y)];
    }
    barrier(PLANE_FENCE);
    for (int line = item; line < summed * tile->cells_across; line += GROUP_ITEMS) {
        PLANE uint *plane = planes + line / tile->cells_across * PLANE_WORDS;
        const int x = line % tile->cells_across;
        uint sum = 0;
        #pragma unroll 4
        for (int y = 0; y < tile->cells_down; y++)
            plane[cell_at(tile, x, y)] = sum += plane[cell_at(tile, x, y)];
    }
    barrier(PLANE_FENCE);

    if (PLANES == 3) {
        for (int x = item; x < tile->cells_across; x += GROUP_ITEMS)
            add_rising_diagonal(planes, tile, x);
        barrier(PLANE_FENCE);
        for (int x = item; x < tile->cells_across; x += GROUP_ITEMS)
            subtract_falling_diagonal(planes, tile, x);
        barrier(PLANE_FENCE);
    }
}

INLINE int origin_of_window(const Tile *tile, const uint window)
{
    return origin_of(tile, window % TILE_COLUMNS, window / TILE_COLUMNS);
}

kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void search_tiled(PYRAMID_ARGUMENTS, CASCADE_ARGUMENTS, FOUND_ARGUMENTS, const int first_tile,
                  global uint *scratch)
{
    OWN_PLANES(planes);
    local uint missed[TILE_ROWS];
    local float gains[WINDOWS];
    local int sums[WINDOWS], counts[STAGES + 1];
    local ushort survivors[2][WINDOWS];  // before even and odd stages

    const uint item = get_local_id(0);
    const Tile tile = tile_at(levels, level_count, first_tile + get_group_id(0));
    nodes += (tile.level.step - 1) * tree_count * TREE_NODES;
    for (int stage = item; stage <= STAGES; stage += GROUP_ITEMS)
        counts[stage] = 0;
    for (int row = item; row < TILE_ROWS; row += GROUP_ITEMS)
        missed[row] = 0;
    integrate(planes, &tile, grey, grey_width, taps, item);

    for (uint window = item; window < WINDOWS; window += GROUP_ITEMS) {
        sums[window] = 0;
        if (window % TILE_COLUMNS >= tile.columns || window / TILE_COLUMNS >= tile.rows)
            continue;
        gains[window] = gain_of(planes + origin_of_window(&tile, window), &tile);
        if (gains[window] > 0.0f)
            survivors[0][atomic_inc(&counts[0])] = window;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int stage = 0; stage < STAGES && counts[stage] > 0; stage++) {
        const int first = stages[stage].first_tree, end = stages[stage + 1].first_tree;
        const uint count = counts[stage];
        const uint sharers = clamp(GROUP_ITEMS / count, 1u, (uint)MOST_SHARERS);
        local const ushort *windows = survivors[stage % 2];

        // Neighbouring items take the same trees of neighbouring windows.
        for (uint job = item; job < count * sharers; job += GROUP_ITEMS) {
            const uint share = job / count, entry = job - share * count, window = windows[entry];
            atomic_add(&sums[entry], sum_leaves(nodes, first + share, end, sharers,
                                                planes + origin_of_window(&tile, window),
                                                gains[window]));
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (uint entry = item; entry < count; entry += GROUP_ITEMS) {
            const uint window = windows[entry];
            const bool passes = sums[entry] >= stages[stage].threshold;
            if (passes && stage == STAGES - 1)
                add_hit(found, capacity, &tile, window % TILE_COLUMNS, window / TILE_COLUMNS,
                        sums[entry]);
            else if (passes)
                survivors[1 - stage % 2][atomic_inc(&counts[stage + 1])] = window;
            else if (stage == 0)
                atomic_or(&missed[window / TILE_COLUMNS], 1u << window % TILE_COLUMNS);
            sums[entry] = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int row = item; row < TILE_ROWS; row += GROUP_ITEMS)
        misses[tile.number * TILE_ROWS + row] = missed[row];
}
