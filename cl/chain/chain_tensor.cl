// A chain whose products run on tensor cores.
//
// TILE_COUNT            at most 6
// TILE, TILE_1, ...     the members of each Tile. All have GROUP_ITEMS, and fit in RING_VECTORS.

#include "conv/conv_tensor.cl"

typedef struct {
    uint4 ring[RING_VECTORS];
    Exchange exchange;
} Memory;

INLINE void run_product(const int tile, const Convolution conv, const Share share,
                        global float *parts, const int weight_terms, const Gate gate,
                        local Memory *memory)
{
#define ON_TILE(number, members)                                                                 \
    if (number < TILE_COUNT && tile == number)                                                   \
        convolve_share((Tile){members}, conv, share, parts, weight_terms, 0, gate, memory->ring, \
                       &memory->exchange)
    ON_TILE(0, TILE);
    else ON_TILE(1, TILE_1);
    else ON_TILE(2, TILE_2);
    else ON_TILE(3, TILE_3);
    else ON_TILE(4, TILE_4);
    else ON_TILE(5, TILE_5);
}

#include "chain/chain.cl"
