// A chain whose products run in conv_tiled.cl, all on one tile.

#include "conv/conv_tiled.cl"

typedef struct {
    float4 tiles[LOCAL_VECTORS];
} Memory;

INLINE void run_product(const int tile, const Convolution conv, const Share share,
                        global float *parts, const int weight_terms, const Gate gate,
                        local Memory *memory)
{
    convolve_share(conv, share, parts, weight_terms, 0, gate, memory->tiles);
}

#include "chain/chain.cl"
