// The core of the local-tiled GEMM, for GPUs: C = A B, with A as rows of pixels and B as columns
// of filters. It knows nothing of where A and B come from; the files that include it say that.
//
// A work-group owns a TILE_PIXELS x TILE_FILTERS tile of C and walks the sum TILE_DEPTH terms at a
// time. Each work-item keeps an ITEM_PIXELS x ITEM_FILTERS block of that tile in registers, so a
// value read from local memory is used 4 to 8 times.
//
//                                TILE_FILTERS
//                              +--------------+
//                   TILE_DEPTH | Tiles.b      |     An item's block is made of 4x4 squares, spread
//                              +--------------+     evenly over the tile. Neighbouring items then
//                  +---------+ +--------------+     read neighbouring vectors of local memory, free
//                  | Tiles.a | | 01..   01..  |     of bank conflicts, and write neighbouring
//      TILE_PIXELS | (stored | | ....   ....  |     vectors of C.
//                  |  trans- | | 01..   01..  |
//                  |  posed) | | ....   ....  |
//                  +---------+ +--------------+
//
// A small product needs small tiles to reach every compute unit, and those have too few blocks to
// keep a unit busy. So several teams of items can share a tile, each with a slice of every step.
//
// TILE_PIXELS, TILE_FILTERS  the work-group's tile of C
// TILE_DEPTH                 terms of the sum per step, a multiple of 16
// ITEM_PIXELS, ITEM_FILTERS  the work-item's block, multiples of 4
// TEAMS                      divides TILE_DEPTH and ITEM_PIXELS

#define ITEMS_DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS_ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define TEAM_ITEMS (ITEMS_DOWN * ITEMS_ACROSS)
#define GROUP_ITEMS (TEAMS * TEAM_ITEMS)
#define TEAM_DEPTH (TILE_DEPTH / TEAMS)
#define ITEM_VECTORS (ITEM_FILTERS / 4)

// Items load both tiles as vectors of four, neighbours side by side, in a few rounds.
#define A_VECTORS_PER_ROW (TILE_DEPTH / 4)
#define A_ROWS_PER_ROUND (GROUP_ITEMS / A_VECTORS_PER_ROW)
#define A_ROUNDS (TILE_PIXELS / A_ROWS_PER_ROUND)
#define B_VECTORS_PER_ROW (TILE_FILTERS / 4)
#define B_ROWS_PER_ROUND (GROUP_ITEMS / B_VECTORS_PER_ROW)
#define B_ROUNDS (TILE_DEPTH / B_ROWS_PER_ROUND)

typedef struct {
    float4 a[TILE_DEPTH][TILE_PIXELS / 4 + 1];  // the spare vector spreads a column over the banks
    float4 b[TILE_DEPTH][TILE_FILTERS / 4];
} Tiles;

// Two sets of tiles take turns in an array of vectors, which join_teams uses again.
#define LOCAL_VECTORS (2 * sizeof(Tiles) / sizeof(float4))

// One item's share of the next tiles, on its way from global to local memory.
typedef struct {
    float4 a[A_ROUNDS], b[B_ROUNDS];
} Fetched;

typedef struct {
    float4 at[ITEM_PIXELS][ITEM_VECTORS];
} Block;

// Which vectors of the tiles this item fetches... Only four neighbours share a row of A: more would
// meet in the same banks as they transpose it.
INLINE int a_row(const int item, const int round)
{
    return (uint)item / 4 % A_ROWS_PER_ROUND + round * A_ROWS_PER_ROUND;
}
INLINE int a_term(const int item)
{
    return (uint)item % 4 * 4 + (uint)item / (4 * A_ROWS_PER_ROUND) * 16;
}
INLINE int b_term(const int item, const int round)
{
    return (uint)item / B_VECTORS_PER_ROW + round * B_ROWS_PER_ROUND;
}
INLINE int b_column(const int item) { return (uint)item % B_VECTORS_PER_ROW * 4; }

// ...and where in the tile of C its block lies.
INLINE int team_of(const int item) { return TEAMS == 1 ? 0 : (uint)item / TEAM_ITEMS; }
INLINE int in_team(const int item) { return item - team_of(item) * TEAM_ITEMS; }
INLINE int block_row(const int item, const uint p)
{
    return ((uint)in_team(item) / ITEMS_ACROSS + p / 4 * ITEMS_DOWN) * 4 + p % 4;
}
INLINE int block_column(const int item, const int v)
{
    return ((uint)item % ITEMS_ACROSS + v * ITEMS_ACROSS) * 4;
}

INLINE void clear_block(Block *sums)
{
    #pragma unroll
    for (int p = 0; p < ITEM_PIXELS; p++)
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++)
            sums->at[p][v] = 0.0f;
}

INLINE void fill_right_tile(local Tiles *tiles, const Fetched *fetched, const int item)
{
    #pragma unroll
    for (int round = 0; round < B_ROUNDS; round++)
        tiles->b[b_term(item, round)][b_column(item) / 4] = fetched->b[round];
}

INLINE void fill_tiles(local Tiles *tiles, const Fetched *fetched, const int item)
{
    #pragma unroll
    for (int round = 0; round < A_ROUNDS; round++) {
        const int term = a_term(item), row = a_row(item, round);
        ((local float *)tiles->a[term + 0])[row] = fetched->a[round].x;
        ((local float *)tiles->a[term + 1])[row] = fetched->a[round].y;
        ((local float *)tiles->a[term + 2])[row] = fetched->a[round].z;
        ((local float *)tiles->a[term + 3])[row] = fetched->a[round].w;
    }
    fill_right_tile(tiles, fetched, item);
}

INLINE void multiply_tiles(local const Tiles *tiles, Block *sums, const int item)
{
    #pragma unroll
    for (int step = 0; step < TEAM_DEPTH; step++) {
        const int term = team_of(item) * TEAM_DEPTH + step;
        float4 b[ITEM_VECTORS];
        #pragma unroll
        for (int v = 0; v < ITEM_VECTORS; v++)
            b[v] = tiles->b[term][block_column(item, v) / 4];

        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p += 4) {
            const float4 a = tiles->a[term][block_row(item, p) / 4];
            #pragma unroll
            for (int v = 0; v < ITEM_VECTORS; v++) {
                sums->at[p + 0][v] = mad((float4)a.x, b[v], sums->at[p + 0][v]);
                sums->at[p + 1][v] = mad((float4)a.y, b[v], sums->at[p + 1][v]);
                sums->at[p + 2][v] = mad((float4)a.z, b[v], sums->at[p + 2][v]);
                sums->at[p + 3][v] = mad((float4)a.w, b[v], sums->at[p + 3][v]);
            }
        }
    }
}

// At the end each team owns some rows of every block, and adds up the teams' sums for those.
#define OWN_ROWS (ITEM_PIXELS / TEAMS)

INLINE int own_row(const int item, const int r) { return team_of(item) * OWN_ROWS + r; }

// Leaves them first in `sums`. The tiles' memory has room for one vector of every block's rows.
INLINE void join_teams(local float4 *memory, Block *sums, const int item)
{
    #pragma unroll
    for (int v = 0; TEAMS > 1 && v < ITEM_VECTORS; v++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int p = 0; p < ITEM_PIXELS; p++)
            memory[p * GROUP_ITEMS + item] = sums->at[p][v];
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int r = 0; r < OWN_ROWS; r++) {
            local const float4 *row = memory + own_row(item, r) * GROUP_ITEMS + in_team(item);
            sums->at[r][v] = row[0];
            #pragma unroll
            for (int team = 1; team < TEAMS; team++)
                sums->at[r][v] += row[team * TEAM_ITEMS];
        }
    }
}
