// What both kernels for attention share. For each head, and over the pixels i and j of one area:
//
//     y[i] = sum over j of softmax_j(scale * query[i] . key[j]) * value[j]
//
// The table of products is never stored. Keys come a tile at a time, and each query carries its
// largest product so far, its sum of weights and its sum of weighted values. When a tile has a
// larger product, both sums fade by the difference.
//
// launch  dimension 0: tiles of queries; dimension 1: heads; dimension 2: areas of all pictures
//
// KEY_WIDTH, VALUE_WIDTH  channels of one head in a query or key, and in a value

#include "common/tensor.cl"

#define ATTENTION_ARGUMENTS                                        \
    global const stored *restrict queries, const Layout queries_in, \
    global const stored *restrict keys, const Layout keys_in,       \
    global const stored *restrict values, const Layout values_in,   \
    global stored *restrict y, const Layout out, const int length, const float scale

// Where this head's channels of a pixel of this area start. Pixels past the end repeat the last.
INLINE int head_address(const Layout t, const int width, const int length, const int pixel)
{
    return address(t, get_global_id(2) * length + min(pixel, length - 1), get_global_id(1) * width);
}
