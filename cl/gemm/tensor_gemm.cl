// The core of the GEMM on tensor cores: products of halves, with sums in float. It knows nothing of
// where they come from; conv_tensor.cl and wgrad_tensor.cl supply a Feed and its three functions.
// They include it after tensor.cl.
//
// A work-group owns a tile of `pixels` x `filters` and walks the sum `depth` terms at a time. Each
// of its warps keeps a `warp_pixels` x `warp_filters` part of that tile in registers. Both sides
// are copied into a ring of `stages` places in local memory, up to `stages` - 1 steps ahead:
//
//     | 0   1   2   3   4   5   6   7   |    A stage's rows are made of chunks of 16 bytes. They
//     | 1   0   3   2   5   4   7   6   |    are shuffled by the row's number, so that one chunk
//     | 2   3   0   1   6   7   4   5   |    of eight rows, which is what a warp loads at once,
//     | ...                             |    lies in eight different banks.
//
// A Tile is always a constant, so its loops unroll. It is an argument because a chain has several.
//
// GROUP_ITEMS   work-items in a group: a warp for each part of the tile
// RING_VECTORS  the size of the ring's memory, with 128 bytes to spare

#include "gemm/warp_matrix.cl"
#include "common/gate.cl"

typedef struct {
    int pixels, filters, depth;     // powers of two; the depth is at least 32
    int warp_pixels, warp_filters;  // 16, 32 or 64
    int stages;                     // at least 2
} Tile;

#define MOST_SQUARES 4  // of 16x16, along either side of a warp's part
#define MOST_ROUNDS 16  // in which a group copies one side of a stage

INLINE int squares_down(const Tile tile) { return tile.warp_pixels / 16; }
INLINE int squares_across(const Tile tile) { return tile.warp_filters / 16; }
INLINE int stage_bytes(const Tile tile) { return 2 * (tile.pixels + tile.filters) * tile.depth; }

INLINE int warp_top(const Tile tile, const uint item)
{
    return item / WARP / (tile.filters / tile.warp_filters) * tile.warp_pixels;
}

INLINE int warp_left(const Tile tile, const uint item)
{
    return item / WARP % (tile.filters / tile.warp_filters) * tile.warp_filters;
}

// Bytes from the start of some rows of `length` halves.
INLINE int shuffled(const uint row, const uint column, const int length)
{
    const uint shuffle = length == 32 ? row / 2 % 4 : row % 8;
    return row * 2 * length + (2 * column ^ 16 * shuffle);
}

// A warp's share of sixteen terms.
typedef struct {
    Fragment patches[MOST_SQUARES], filters[MOST_SQUARES];
} Slice;

typedef struct Feed Feed;  // what one work-item copies next
INLINE void start_patches(const Tile tile, const Place stage, Feed *feed, const uint item);
INLINE void start_filters(const Tile tile, const Place stage, Feed *feed, const uint item);
INLINE void load_slice(const Tile tile, Slice *slice, const Place stage, const int term,
                       const uint item, local Exchange *exchange);

INLINE void multiply_slice(const Tile tile, Sums sums[][MOST_SQUARES], const Slice *slice,
                           local Exchange *exchange)
{
    UNROLLED
    for (int p = 0; p < squares_down(tile); p++)
        UNROLLED
        for (int f = 0; f < squares_across(tile); f++)
            multiply_fragments(&sums[p][f], slice->patches[p], slice->filters[f], exchange);
}

// The patches are not read before the gate opens. The filters are.
INLINE void sum_steps(const Tile tile, Sums sums[][MOST_SQUARES], local uint4 *memory, Feed *feed,
                      const int steps, const Gate gate, local Exchange *exchange)
{
    const Place ring = aligned_place(memory);
    const uint item = get_local_id(0);

    #pragma unroll
    for (int step = 0; step < tile.stages - 1; step++)
        if (step < steps)
            start_filters(tile, ring + step * stage_bytes(tile), feed, item);
    pass_gate(gate);
    #pragma unroll
    for (int step = 0; step < tile.stages - 1; step++) {
        if (step < steps)
            start_patches(tile, ring + step * stage_bytes(tile), feed, item);
        close_copies();
    }

    #pragma unroll
    for (int p = 0; p < squares_down(tile); p++)
        #pragma unroll
        for (int f = 0; f < squares_across(tile); f++)
            sums[p][f].upper = sums[p][f].lower = 0.0f;

    // The barrier says both that this step's stage has arrived, and that the last step's is free.
    #pragma unroll 1
    for (int step = 0, place = 0, spent = tile.stages - 1; step < steps; step++) {
        const Place stage = ring + place * stage_bytes(tile);
        await_copies(tile.stages - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        Slice slices[2];
        load_slice(tile, &slices[0], stage, 0, item, exchange);
        if (step + tile.stages - 1 < steps) {
            start_patches(tile, ring + spent * stage_bytes(tile), feed, item);
            start_filters(tile, ring + spent * stage_bytes(tile), feed, item);
        }
        close_copies();
        UNROLLED
        for (int slice = 0; slice < tile.depth / 16; slice++) {
            if (slice + 1 < tile.depth / 16)
                load_slice(tile, &slices[(slice + 1) % 2], stage, 16 * (slice + 1), item, exchange);
            multiply_slice(tile, sums, &slices[slice % 2], exchange);
        }
        spent = place;
        place = place + 1 == tile.stages ? 0 : place + 1;
    }
}
