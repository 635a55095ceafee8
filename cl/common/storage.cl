// Values in memory. Tensors and weights are `stored`; biases and partial sums are always floats.
//
// Addresses are multiples of four values. Only a vector pointer lets a GPU's compiler rely on that,
// so vectors of four go through one. Halves need no extension: they are only ever converted.

#if WIDTH == 4
#define load_floats(from) (*(global const float4 *)(from))
#define store_floats(value, to) (*(global float4 *)(to) = (value))
#else
#define load_floats(from) JOIN(vload, WIDTH)(0, from)
#define store_floats(value, to) JOIN(vstore, WIDTH)(value, 0, to)
#endif

#if !IS_HALF
typedef float stored;
#define load_value(from) (*(from))
#define store_value(value, to) (*(to) = (value))
#define load_quad(from) (*(global const float4 *)(from))
#define load_vector load_floats
#define store_vector store_floats

#else
typedef ushort stored;  // a half's bits
#define load_value(from) vload_half(0, (global const half *)(from))
#define store_value(value, to) vstore_half((float)(value), 0, (global half *)(to))

INLINE float4 load_quad(global const stored *from)
{
    const uint2 bits = *(global const uint2 *)from;
    return vload_half4(0, (private const half *)&bits);
}

INLINE void store_quad(const float4 value, global stored *to)
{
    uint2 bits;
    vstore_half4(value, 0, (private half *)&bits);
    *(global uint2 *)to = bits;
}

#if WIDTH == 4
#define load_vector load_quad
#define store_vector store_quad
#else
#define load_vector(from) JOIN(vload_half, WIDTH)(0, (global const half *)(from))
#define store_vector(value, to) JOIN(vstore_half, WIDTH)(value, 0, (global half *)(to))
#endif
#endif
