// What keeps NMS from taking time in the square of a class's boxes: a sort, and a grid of the boxes
// that are kept so far. A whole work-group calls `sort_best_first` and `file_keepers` together.
//
// GROUP_ITEMS  work-items in a group

#include "detect/nms_compare.cl"

// side x side cells over the picture, each with a linked list of the keepers centred in it. There
// are no more cells than keepers, so even a box that reaches them all wastes little on empty ones.
typedef struct {
    global int *keepers;  // indices of candidates
    global int *next;     // for each keeper, another of its cell
    global int *cells;    // the first keeper of each
    int side, filed;
} Grid;

// A bitonic sort whose every pair is put in the same direction, so any count will do. `ranks` is
// scratch: sorting the indices alone would jump about among the candidates.
INLINE void sort_best_first(global int *members, const int count, global Rank *ranks,
                            global const Candidate *candidates, const int item)
{
    for (int place = item; place < count; place += GROUP_ITEMS)
        ranks[place] = rank_of(candidates[members[place]], members[place]);
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int half_run = 1; half_run < count; half_run *= 2)
        for (int gap = half_run; gap > 0; gap /= 2) {
            const int flip = gap == half_run ? 2 * gap - 1 : gap;
            for (int pair = item; pair < (count + gap) / 2; pair += GROUP_ITEMS) {
                const int low = 2 * pair - (pair & (gap - 1)), high = low ^ flip;
                if (high >= count)
                    continue;
                const Rank a = ranks[low], b = ranks[high];
                const bool stays = is_better(a, b);
                ranks[stays ? low : high] = a;
                ranks[stays ? high : low] = b;
            }
            barrier(CLK_GLOBAL_MEM_FENCE);
        }
    for (int place = item; place < count; place += GROUP_ITEMS)
        members[place] = ranks[place].index;
    barrier(CLK_GLOBAL_MEM_FENCE);
}

// What lies outside the picture belongs to the cell at its edge.
INLINE int2 cell_of(const float2 point, const int side)
{
    return convert_int2(fmin(fmax(point * (float)side, 0.0f), side - 1.0f));
}

// Bring the grid up to `count` keepers. It is made anew, twice as fine, whenever they quadruple.
INLINE Grid file_keepers(Grid grid, const int count, global const Candidate *candidates,
                         const int item)
{
    const int side = 1 << (31 - clz(count)) / 2;
    barrier(CLK_GLOBAL_MEM_FENCE);  // the last slice has read the cells
    if (side != grid.side) {
        grid.side = side;
        grid.filed = 0;
        for (int cell = item; cell < side * side; cell += GROUP_ITEMS)
            grid.cells[cell] = NOBODY;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int keeper = grid.filed + item; keeper < count; keeper += GROUP_ITEMS) {
        const Candidate box = candidates[grid.keepers[keeper]];
        const int2 cell = cell_of((float2)(box.x, box.y), side);
        grid.next[keeper] = atomic_xchg(&grid.cells[cell.y * side + cell.x], keeper);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    grid.filed = count;
    return grid;
}

// For an IoU above t, the centres must be under size / 2t apart, whatever the other box's size.
INLINE bool is_suppressed(const Candidate box, const Grid grid, global const Candidate *candidates,
                          const Rule rule)
{
    const float2 centre = (float2)(box.x, box.y);
    const float2 reach = ((float2)(box.width, box.height) + rule.margin) / (2 * rule.threshold);
    const int2 low = cell_of(centre - reach, grid.side), high = cell_of(centre + reach, grid.side);
    for (int y = low.y; y <= high.y; y++)
        for (int x = low.x; x <= high.x; x++)
            for (int at = grid.cells[y * grid.side + x]; at != NOBODY; at = grid.next[at])
                if (overlaps(candidates[grid.keepers[at]], box, rule))
                    return true;
    return false;
}
