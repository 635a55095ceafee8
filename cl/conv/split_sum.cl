// A small map has too few tiles to fill a large GPU. Then the sum is split: each part stores its
// share, and `add_parts` adds the shares in a fixed order and takes the epilogue.
//
// parts  [part][pixel][padded filter]

INLINE void store_part(global float *parts, const Layout out, const int part, const int pixel,
                       const int filter, const float4 sum)
{
    store_floats(sum, parts + ((part * pixel_count(out) + pixel) * padded_channels(out) + filter));
}

VECTOR_KERNEL void add_parts(CONVOLUTION_ARGUMENTS, global const float *restrict parts,
                             const int part_count)
{
    const Site site = my_site(out, 4);
    if (site.pixel >= pixel_count(out))
        return;

    const int part_size = pixel_count(out) * padded_channels(out);
    parts += site.pixel * padded_channels(out) + site.channel;
    float4 sum = load_floats(biases + site.channel);
    #pragma unroll 4
    for (int part = 0; part < part_count; part++)
        sum += load_floats(parts + part * part_size);

    const Output output = OUTPUT_FROM_ARGUMENTS;
    epilogue(output, site.pixel, site.channel, sum);
}
