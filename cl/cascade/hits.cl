// The windows that pass every stage, and which of them belong together.
//
// found   a count, and as many Hits as fit, in any order
// misses  [tile][row]: a bit for each window that failed the first stage
//
// SHARERS  work-items that compare one hit with the others

// HIT in kernels/cascade/scanner.py.
typedef struct {
    int x, y, width, height;
    int parent;  // an earlier hit of its cluster, or itself; -1 if it does not count
    int line;    // its row in `misses`
    int column;  // in the level
    int sum;     // of the last stage's leaves
    float scale;
} Hit;

typedef struct {
    int count, unused[8];  // as long as a Hit
} Found;

INLINE global Hit *hits_after(global Found *found) { return (global Hit *)(found + 1); }

#define FOUND_ARGUMENTS global Found *found, const int capacity, global uint *misses

INLINE void add_hit(global Found *found, const int capacity, const Tile *tile, const int column,
                    const int row, const int sum)
{
    const Level level = tile->level;
    const int number = atomic_inc(&found->count);
    const int x = (tile->first_column + column) * level.step;
    const int y = (tile->first_row + row) * level.step;
    const Hit hit = {
        rint(x * level.scale), rint(y * level.scale), level.box_width, level.box_height,
        number, tile->number * TILE_ROWS + row, tile->first_column + column, sum, level.scale,
    };
    if (number < capacity)
        hits_after(found)[number] = hit;
}

// OpenCV walks along each row, and after a window that fails the first stage it steps over the
// next. That leaves out just those that follow an odd run of such misses.
kernel void drop_skipped(FOUND_ARGUMENTS)
{
    global Hit *hits = hits_after(found);
    const int count = min(found->count, capacity);
    for (int number = get_global_id(0); number < count; number += get_global_size(0)) {
        int line = hits[number].line, run = 0;
        for (int column = hits[number].column; column > 0; column--, run++) {
            line -= column % TILE_COLUMNS == 0 ? TILE_ROWS : 0;
            if (!(misses[line] >> (column - 1) % TILE_COLUMNS & 1))
                break;
        }
        if (run % 2)
            hits[number].parent = -1;
    }
}

// OpenCV's rule: every edge within a fifth of the smaller box's mean side.
INLINE bool are_alike(const int4 a, const int4 b)
{
    const int4 edges = (int4)(a.lo - b.lo, a.lo + a.hi - b.lo - b.hi);
    const int2 smaller = min(a.hi, b.hi);
    return all(10 * max(edges, -edges) <= smaller.x + smaller.y);
}

INLINE int parent_of(global Hit *hits, const int number)
{
    return atomic_or(&hits[number].parent, 0);  // others may be changing it
}

INLINE int root_of(global Hit *hits, const int start)
{
    int root = start;
    for (int parent; (parent = parent_of(hits, root)) != root;)
        root = parent;
    if (root != start)
        atomic_min(&hits[start].parent, root);  // shortens the next walk
    return root;
}

// A union-find without locks: a root is hung under an earlier one only if it still is a root.
INLINE void unite(global Hit *hits, int a, int b)
{
    while ((a = root_of(hits, a)) != (b = root_of(hits, b)))
        if (atomic_cmpxchg(&hits[max(a, b)].parent, max(a, b), min(a, b)) == max(a, b))
            return;
}

// Links `share` hits, from `first`, with those before them.
kernel void link_hits(FOUND_ARGUMENTS, const int first, const int share)
{
    global Hit *hits = hits_after(found);
    const int count = found->count <= capacity ? found->count : 0, item = get_global_id(0);
    const int end = min(first + share, count);
    for (int a = first + item / SHARERS; a < end; a += get_global_size(0) / SHARERS) {
        const int4 box = vload4(0, &hits[a].x);
        for (int b = item % SHARERS; b < a; b += SHARERS)
            if (are_alike(box, vload4(0, &hits[b].x)) && parent_of(hits, a) >= 0
                && parent_of(hits, b) >= 0)
                unite(hits, a, b);
    }
}
