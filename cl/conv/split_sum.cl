// A small map has too few tiles to fill a large GPU. Then the sum is split: each part stores its
// share, and `add_parts` adds the shares in a fixed order and takes the epilogue.
//
// parts  [part][pixel][padded filter]

// A work-group's share of a convolution.
typedef struct {
    int tile, group, part, part_count;
} Share;

INLINE Share my_share(const int items, const int groups, const bool is_split)
{
    const Share share = {my_group(items), groups > 1 ? get_group_id(1) : 0,
                         is_split ? get_group_id(2) : 0, is_split ? get_num_groups(2) : 1};
    return share;
}

INLINE void store_part(global float *parts, const Layout out, const int part, const int pixel,
                       const int filter, const float4 sum)
{
    store_floats(sum, parts + ((part * pixel_count(out) + pixel) * padded_channels(out) + filter));
}

// The loads of PARTS_AT_ONCE shares overlap. Those past the end add nothing.
#define PARTS_AT_ONCE 8

INLINE float4 sum_of_parts(global const float *parts, const int part_count,
                           global const float *biases, const Layout out, const Site site)
{
    const int part_size = pixel_count(out) * padded_channels(out);
    parts += site.pixel * padded_channels(out) + site.channel;
    float4 sum = load_floats(biases + site.channel);
    #pragma unroll 1
    for (int first = 0; first < part_count; first += PARTS_AT_ONCE) {
        float4 shares[PARTS_AT_ONCE];
        #pragma unroll
        for (int n = 0; n < PARTS_AT_ONCE; n++)
            shares[n] =
                first + n < part_count ? load_floats(parts + (first + n) * part_size) : 0.0f;
        #pragma unroll
        for (int n = 0; n < PARTS_AT_ONCE; n++)
            sum += shares[n];
    }
    return sum;
}

VECTOR_KERNEL void add_parts(CONVOLUTION_ARGUMENTS, global const float *restrict parts,
                             const int part_count)
{
    const Site site = my_site(out, 4);
    if (site.pixel >= pixel_count(out))
        return;
    const Output output = OUTPUT_FROM_ARGUMENTS;
    epilogue(output, site.pixel, site.channel, sum_of_parts(parts, part_count, biases, out, site));
}
