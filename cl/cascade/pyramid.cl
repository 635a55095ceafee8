// The picture at every scale, as a cascade sees it. Only the grey picture is ever stored: each tile
// of windows resizes the pixels under it and integrates them, in memory of its own.
//
// A tile has TILE_COLUMNS x TILE_ROWS windows, one or two pixels apart. Its planes hold, for each
// cell (x, y), a sum over the pixels above it and to its left. Those sums may wrap around and may
// start from anything, since only differences within a window are used.
//
//     plane 0: the pixels        plane 1: their squares        plane 2: sums for tilted rectangles
//
// With windows two pixels apart, a row holds its even cells and then, from ODD_START, its odd ones.
// The same corner of neighbouring windows then lies in neighbouring words at either step.
//
// WINDOW_WIDTH, WINDOW_HEIGHT  the cascade's own size
// TILE_COLUMNS, TILE_ROWS      at most 32 columns
// ROW_WORDS, PLANE_WORDS       from one row, and one plane, to the next
// PLANES                       1 for LBP, 2 for Haar, 3 with tilted features
// PLANE                        the planes' address space

#define INLINE static inline __attribute__((always_inline))

#define SQUARES PLANE_WORDS
#define TILTED (2 * PLANE_WORDS)

// LEVEL in kernels/cascade/pyramid.py.
typedef struct {
    int first_tile, tiles_across;
    int columns, rows, step;  // its windows
    int width, height;        // its pixels
    int first_tap;            // of its columns; those of its rows follow
    int box_width, box_height;
    float scale;
} Level;

// A tap says where a column or a row of a level lies in the grey picture, in 256ths of a pixel.
#define PYRAMID_ARGUMENTS                                                 \
    global const uchar *restrict grey, const int grey_width,              \
    global const Level *restrict levels, const int level_count,           \
    global const int *restrict taps

typedef struct {
    Level level;
    int number;
    int first_column, first_row, columns, rows;  // its windows
    int cells_across, cells_down;
} Tile;

// OpenCV's weights, in its fixed point.
INLINE int grey_of(const int3 rgb)
{
    return (9798 * rgb.x + 19235 * rgb.y + 3735 * rgb.z + 16384) >> 15;
}

// It also clears the count of hits.
kernel void make_grey(global const uchar *restrict pixels, const int count, const int is_bgr,
                      global uchar *restrict grey, global int *restrict hit_count)
{
    const size_t pixel = get_global_id(0);
    if (pixel >= count)
        return;
    const uchar3 colour = vload3(pixel, pixels);
    grey[pixel] = grey_of(convert_int3(is_bgr ? colour.zyx : colour));
    if (pixel == 0)
        *hit_count = 0;
}

INLINE int level_of(global const Level *levels, const int level_count, const int tile_number)
{
    int low = 0, high = level_count;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (levels[middle].first_tile <= tile_number)
            low = middle;
        else
            high = middle;
    }
    return low;
}

INLINE Tile tile_at(global const Level *levels, const int level_count, const int number)
{
    Tile tile;
    tile.level = levels[level_of(levels, level_count, number)];
    tile.number = number;
    const int in_level = number - tile.level.first_tile;
    tile.first_column = in_level % tile.level.tiles_across * TILE_COLUMNS;
    tile.first_row = in_level / tile.level.tiles_across * TILE_ROWS;
    tile.columns = min(tile.level.columns - tile.first_column, TILE_COLUMNS);
    tile.rows = min(tile.level.rows - tile.first_row, TILE_ROWS);
    tile.cells_across = (tile.columns - 1) * tile.level.step + WINDOW_WIDTH + 1;
    tile.cells_down = (tile.rows - 1) * tile.level.step + WINDOW_HEIGHT + 1;
    return tile;
}

INLINE int cell_at(const Tile *tile, const uint x, const int y)
{
    return y * ROW_WORDS + (tile->level.step == 2 ? x % 2 * ODD_START + x / 2 : x);
}

// A window's top left cell. Adding any cell_at gives that cell of the window.
INLINE int origin_of(const Tile *tile, const int column, const int row)
{
    return row * tile->level.step * ROW_WORDS + column;
}

// The taps of the last pixel that a cell adds up. The first row and column may take any.
INLINE int column_tap(global const int *taps, const Tile *tile, const int x)
{
    return taps[tile->level.first_tap + max(tile->first_column * tile->level.step + x - 1, 0)];
}

INLINE int row_tap(global const int *taps, const Tile *tile, const int y)
{
    const int row = max(tile->first_row * tile->level.step + y - 1, 0);
    return taps[tile->level.first_tap + tile->level.width + row];
}

// OpenCV's INTER_LINEAR_EXACT. At the edges this reads past the picture, with a weight of zero.
INLINE uint resized(global const uchar *grey, const int width, const int across, const int down)
{
    global const uchar *upper = grey + ((down >> 8) * width + (across >> 8));
    global const uchar *lower = upper + width;
    const int right = across & 255, below = down & 255;
    const int top = (256 - right) * upper[0] + right * upper[1];
    const int bottom = (256 - right) * lower[0] + right * lower[1];
    return ((256 - below) * top + below * bottom + 32768) >> 16;
}

// A tilted rectangle's row is the difference of two of that row's running sums, whose places move
// along diagonals. So its plane is the running sums added up along rising diagonals, less the same
// along falling ones. A diagonal that leaves the tile goes on at the other side.
INLINE uint running_sum(PLANE const uint *planes, const Tile *tile, const int x, const int y)
{
    return planes[cell_at(tile, x, y)] - planes[cell_at(tile, x, y - 1)];
}

INLINE void add_rising_diagonal(PLANE uint *planes, const Tile *tile, int x)
{
    uint sum = planes[TILTED + cell_at(tile, x, 0)] = 0;
    for (int y = 1; y < tile->cells_down; y++) {
        x = (x == 0 ? tile->cells_across : x) - 1;
        sum += running_sum(planes, tile, x, y);
        planes[TILTED + cell_at(tile, x, y)] = sum;
    }
}

INLINE void subtract_falling_diagonal(PLANE uint *planes, const Tile *tile, int x)
{
    uint sum = 0;
    for (int y = 1; y < tile->cells_down; y++) {
        sum += running_sum(planes, tile, x, y);
        x = x + 1 == tile->cells_across ? 0 : x + 1;
        planes[TILTED + cell_at(tile, x, y)] -= sum;
    }
}
