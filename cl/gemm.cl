// The core of the local-tiled GEMM, for GPUs: C = A B, with A as rows of pixels and B as columns
// of filters. It knows nothing of where A and B come from; conv_tiled.cl supplies the addressing.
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
// TILE_PIXELS, TILE_FILTERS  the work-group's tile of C
// TILE_DEPTH                 terms of the sum per step, a multiple of 4
// ITEM_PIXELS, ITEM_FILTERS  the work-item's block, multiples of 4

#define ITEMS_DOWN (TILE_PIXELS / ITEM_PIXELS)
#define ITEMS_ACROSS (TILE_FILTERS / ITEM_FILTERS)
#define GROUP_ITEMS (ITEMS_DOWN * ITEMS_ACROSS)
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

// One item's share of the next tiles, on its way from global to local memory.
typedef struct {
    float4 a[A_ROUNDS], b[B_ROUNDS];
} Fetched;

typedef struct {
    float4 at[ITEM_PIXELS][ITEM_VECTORS];
} Block;

// Which vectors of the tiles this item fetches...
INLINE int a_row(const int item, const int round)
{
    return (uint)item / A_VECTORS_PER_ROW + round * A_ROWS_PER_ROUND;
}
INLINE int a_term(const int item) { return (uint)item % A_VECTORS_PER_ROW * 4; }
INLINE int b_term(const int item, const int round)
{
    return (uint)item / B_VECTORS_PER_ROW + round * B_ROWS_PER_ROUND;
}
INLINE int b_column(const int item) { return (uint)item % B_VECTORS_PER_ROW * 4; }

// ...and where in the tile of C its block lies.
INLINE int block_row(const int item, const int p)
{
    return ((uint)item / ITEMS_ACROSS + p / 4 * ITEMS_DOWN) * 4 + p % 4;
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
    for (int term = 0; term < TILE_DEPTH; term++) {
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
