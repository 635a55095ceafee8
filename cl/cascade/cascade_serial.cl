// A cascade for CPUs. One work-item takes a whole tile of any level, which stays in its cache.
//
// A vector of neighbouring windows goes through the stages together until the last of them fails.
// That costs no more than one window would, so nothing is gained by listing the survivors.

#define PLANE private
#include "cascade/cascade.cl"

INLINE void integrate(PLANE uint *planes, const Tile *tile, global const uchar *grey,
                      const int grey_width, global const int *taps)
{
    for (int cell = 0; cell < ROW_WORDS; cell++)
        planes[cell] = planes[(IS_LBP ? 0 : SQUARES) + cell] = 0;
    for (int y = 1; y < tile->cells_down; y++) {
        const int down = row_tap(taps, tile, y);
        uint sum = 0, squares = 0;
        for (int x = 0; x < tile->cells_across; x++) {
            const uint pixel = resized(grey, grey_width, column_tap(taps, tile, x), down);
            PLANE uint *cell = planes + cell_at(tile, x, y);
            sum += pixel;
            squares += pixel * pixel;
            cell[0] = cell[-ROW_WORDS] + sum;
            if (!IS_LBP)
                cell[SQUARES] = cell[SQUARES - ROW_WORDS] + squares;
        }
    }
    for (int x = 0; PLANES == 3 && x < tile->cells_across; x++)
        add_rising_diagonal(planes, tile, x);
    for (int x = 0; PLANES == 3 && x < tile->cells_across; x++)
        subtract_falling_diagonal(planes, tile, x);
}

INLINE ints passes(global const Node *nodes, global const Stage *stage, PLANE const uint *window,
                   const floats gain, ints *sum)
{
    const int first = stage[0].first_tree, end = stage[1].first_tree;
    *sum = sum_leaves(nodes, first, end, 1, window, gain);
    return *sum >= stage->threshold;
}

INLINE uint bits_of(const ints truths)
{
    uint bits = 0;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++)
        bits |= (((private const int *)&truths)[lane] & 1) << lane;
    return bits;
}

kernel __attribute__((vec_type_hint(ints)))
void search_serial(PYRAMID_ARGUMENTS, CASCADE_ARGUMENTS, FOUND_ARGUMENTS, const int first_tile)
{
    uint planes[PLANES * PLANE_WORDS];
    const Tile tile = tile_at(levels, level_count, first_tile + get_global_id(0));
    nodes += (tile.level.step - 1) * tree_count * TREE_NODES;
    integrate(planes, &tile, grey, grey_width, taps);

    const int lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int row = 0; row < tile.rows; row++) {
        uint missed = 0;
        for (int column = 0; column < tile.columns; column += LANES) {
            PLANE const uint *window = planes + origin_of(&tile, column, row);
            const floats gain = gain_of(window, &tile);
            const ints exists = gain > 0.0f && load_lanes(lane_numbers) < tile.columns - column;
            if (!any_lane(exists))
                continue;
            ints sum, alive = exists && passes(nodes, stages, window, gain, &sum);
            missed |= bits_of(exists && !alive) << column;
            for (int stage = 1; stage < STAGES && any_lane(alive); stage++)
                alive = alive && passes(nodes, stages + stage, window, gain, &sum);
            for (uint lanes = bits_of(alive); lanes; lanes &= lanes - 1) {
                const int lane = 31 - clz(lanes & -lanes);
                add_hit(found, capacity, &tile, column + lane, row, ((private int *)&sum)[lane]);
            }
        }
        misses[tile.number * TILE_ROWS + row] = missed;
    }
}
