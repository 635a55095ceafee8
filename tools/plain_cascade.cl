// The plain way to run a cascade, which benchmark_faces.py compares ours with. Every level is
// resized and integrated whole in global memory, and one work-item takes one window through all the
// stages. It serves upright Haar features.
//
// planes  the levels one below another, each ROW_WORDS wide, with one more row than it has pixels
// tops    each level's first row there

#define PLANE global
#include "cascade/cascade.cl"

#define PLAIN_ARGUMENTS PYRAMID_ARGUMENTS, global const int *tops, global uint *planes

// launch  dimension 0: columns; dimension 1: levels
kernel void integrate_columns(PLAIN_ARGUMENTS)
{
    const int x = get_global_id(0), number = get_global_id(1);
    const Level level = levels[number];
    if (x > level.width)
        return;
    global uint *cell = planes + (tops[number] * ROW_WORDS + x);
    taps += level.first_tap;
    uint sum = 0, squares = 0;
    for (int y = 0; y <= level.height; y++, cell += ROW_WORDS) {
        const int across = taps[max(x - 1, 0)], down = taps[level.width + max(y - 1, 0)];
        const uint pixel = resized(grey, grey_width, across, down);
        cell[0] = sum += pixel;
        cell[SQUARES] = squares += pixel * pixel;
    }
}

// launch  dimension 0: rows; dimension 1: levels
kernel void integrate_rows(PLAIN_ARGUMENTS)
{
    const int y = get_global_id(0), number = get_global_id(1);
    const Level level = levels[number];
    if (y > level.height)
        return;
    global uint *cell = planes + (tops[number] + y) * ROW_WORDS;
    uint sum = 0, squares = 0;
    for (int x = 0; x <= level.width; x++, cell++) {
        cell[0] = sum += cell[0];
        cell[SQUARES] = squares += cell[SQUARES];
    }
}

// A "tile" is one row of TILE_COLUMNS windows. `misses` must be zero.
kernel void search_plain(PLAIN_ARGUMENTS, CASCADE_ARGUMENTS, FOUND_ARGUMENTS, const int tiles)
{
    const int number = get_global_id(0) / TILE_COLUMNS, column = get_global_id(0) % TILE_COLUMNS;
    if (number >= tiles)
        return;
    const Tile tile = tile_at(levels, level_count, number);
    if (column >= tile.columns)
        return;
    const int step = tile.level.step, top = tops[level_of(levels, level_count, number)];
    global const uint *window =
        planes + ((top + tile.first_row * step) * ROW_WORDS + (tile.first_column + column) * step);
    Tile in_order = tile;  // even and odd cells are not set apart here
    in_order.level.step = 1;
    const float gain = gain_of(window, &in_order);
    if (gain == 0.0f)
        return;
    for (int stage = 0; stage < STAGES; stage++) {
        const int first = stages[stage].first_tree, end = stages[stage + 1].first_tree;
        if (sum_leaves(nodes, first, end, 1, window, gain) < stages[stage].threshold) {
            if (stage == 0)
                atomic_or(&misses[number], 1u << column);
            return;
        }
    }
    add_hit(found, capacity, &tile, column, 0);
}

kernel void clear_misses(FOUND_ARGUMENTS, const int tiles)
{
    if (get_global_id(0) < tiles)
        misses[get_global_id(0)] = 0;
}
