// The core of the GEMM on tensor cores: products of halves, with sums in float. It knows nothing of
// where they come from; conv_tensor.cl and wgrad_tensor.cl supply a Feed and its two functions.
// They include it after tensor.cl.
//
// A work-group owns a TILE_PIXELS x TILE_FILTERS tile and walks the sum TILE_DEPTH terms at a time.
// Each of its warps keeps a WARP_PIXELS x WARP_FILTERS part of that tile in registers. Both sides
// are copied into a ring of STAGES places in local memory, up to STAGES - 1 steps ahead:
//
//     | 0   1   2   3   4   5   6   7   |    A stage's rows are made of chunks of 16 bytes. They
//     | 1   0   3   2   5   4   7   6   |    are shuffled by the row's number, so that one chunk
//     | 2   3   0   1   6   7   4   5   |    of eight rows, which is what a warp loads at once,
//     | ...                             |    lies in eight different banks.
//
// TILE_PIXELS, TILE_FILTERS, TILE_DEPTH  32, 64 or 128
// WARP_PIXELS, WARP_FILTERS              multiples of 16
// STAGES                                 at least 2

#define WARPS_ACROSS (TILE_FILTERS / WARP_FILTERS)
#define GROUP_ITEMS (TILE_PIXELS / WARP_PIXELS * WARPS_ACROSS * 32)
#define SQUARES_DOWN (WARP_PIXELS / 16)
#define SQUARES_ACROSS (WARP_FILTERS / 16)

#define STAGE_BYTES (2 * (TILE_PIXELS + TILE_FILTERS) * TILE_DEPTH)
#define RING_VECTORS ((STAGES * STAGE_BYTES + 128) / 16)

#include "gemm/warp_matrix.cl"

// Bytes from the start of some rows of `length` halves.
INLINE int shuffled(const uint row, const uint column, const int length)
{
    const uint shuffle = length == 32 ? row / 2 % 4 : row % 8;
    return row * 2 * length + (2 * column ^ 16 * shuffle);
}

// A warp's share of sixteen terms.
typedef struct {
    Fragment patches[SQUARES_DOWN], filters[SQUARES_ACROSS];
} Slice;

INLINE int warp_top(const uint item) { return item / WARP / WARPS_ACROSS * WARP_PIXELS; }
INLINE int warp_left(const uint item) { return item / WARP % WARPS_ACROSS * WARP_FILTERS; }

typedef struct Feed Feed;  // what one work-item copies next
INLINE void start_stage(local uchar *stage, Feed *feed, const Layout in, const uint item);
INLINE void load_slice(Slice *slice, local const uchar *stage, const int term, const uint item,
                       local Exchange *exchange);

INLINE void multiply_slice(Sums sums[SQUARES_DOWN][SQUARES_ACROSS], const Slice *slice,
                           local Exchange *exchange)
{
    UNROLLED
    for (int p = 0; p < SQUARES_DOWN; p++)
        UNROLLED
        for (int f = 0; f < SQUARES_ACROSS; f++)
            multiply_fragments(&sums[p][f], slice->patches[p], slice->filters[f], exchange);
}

INLINE int next_stage(const int stage) { return stage + 1 == STAGES ? 0 : stage + 1; }

INLINE void sum_steps(Sums sums[SQUARES_DOWN][SQUARES_ACROSS], local uint4 *memory, Feed *feed,
                      const int steps, const Layout in, const uint item, local Exchange *exchange)
{
    // NVIDIA's driver ignores a request for alignment. Without it, this is half as fast.
    local uchar *ring = (local uchar *)memory + (-(uint)(size_t)memory & 127);

    #pragma unroll
    for (int step = 0; step < STAGES - 1; step++) {
        if (step < steps)
            start_stage(ring + step * STAGE_BYTES, feed, in, item);
        close_copies();
    }

    #pragma unroll
    for (int p = 0; p < SQUARES_DOWN; p++)
        #pragma unroll
        for (int f = 0; f < SQUARES_ACROSS; f++)
            sums[p][f].upper = sums[p][f].lower = 0.0f;

    // The barrier says both that this step's stage has arrived, and that the last step's is free.
    #pragma unroll 1
    for (int step = 0, stage = 0, spent = STAGES - 1; step < steps; step++) {
        await_copies(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        Slice slices[2];
        load_slice(&slices[0], ring + stage * STAGE_BYTES, 0, item, exchange);
        if (step + STAGES - 1 < steps)
            start_stage(ring + spent * STAGE_BYTES, feed, in, item);
        close_copies();
        UNROLLED
        for (int slice = 0; slice < TILE_DEPTH / 16; slice++) {
            if (slice + 1 < TILE_DEPTH / 16)
                load_slice(&slices[(slice + 1) % 2], ring + stage * STAGE_BYTES, 16 * (slice + 1),
                           item, exchange);
            multiply_slice(sums, &slices[slice % 2], exchange);
        }
        spent = stage;
        stage = next_stage(stage);
    }
}
