// NVIDIA's tensor cores, behind a few functions. Each is one PTX instruction or two, and has a slow
// twin in plain OpenCL, so that the kernels built on them can be tested on any device.
//
// The 32 work-items of a warp, its lanes, hold matrices between them and must call together. Of an
// 8x8 matrix of halves, lane 4 g + t holds row g, columns 2 t and 2 t + 1, in one uint. A Fragment
// is four such matrices, which make up 16x16:
//
//              left side          right side, transposed         Sums: 16x16 floats
//              k 0-7  8-15          k 0-7  8-15                  columns 2t, 2t+1, 2t+8, 2t+9
//     rows 0-7   .x    .z     columns 0-7   .x    .y              row g      .upper
//         8-15   .y    .w            8-15   .z    .w              row g + 8  .lower
//
// USE_PTX      0 for the twins
// GROUP_ITEMS  work-items in a group, whole warps

#define WARP 32

typedef uint4 Fragment;

typedef struct {
    float4 upper, lower;
} Sums;

#if USE_PTX

#define PTX __asm__ __volatile__
#define UNROLLED _Pragma("unroll")

typedef char Exchange;  // only the twins use it

typedef uint Place;  // of a byte in local memory. As a pointer it would be added up in 64 bits.

// NVIDIA's driver ignores a request for alignment, and without it these are half as fast. The
// shuffle hides where the result comes from, or the compiler would work it out again at every use.
INLINE Place aligned_place(local uint4 *memory)
{
    Place place = (uint)(size_t)memory + 127 & ~127;
    PTX("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(place));
    return place;
}

// The compiler would take four instructions for the address.
#define COPY(cache, bytes)                                             \
    PTX("{ .reg .u64 a; mad.wide.s32 a, %2, 2, %1;"                    \
        "  cp.async." #cache ".shared.global [%0], [a], " #bytes ", %3; }" \
        :: "r"(to), "l"(from), "r"(index), "r"(exists ? bytes : 0) : "memory")

// Starts to copy 8 or 16 bytes at `from[index]`, past the registers. If they do not exist, zeros
// arrive. What `is_reused` stays in the unit's own cache.
INLINE void start_copy(const Place to, global const stored *from, const int index, const int bytes,
                       const bool exists, const bool is_reused)
{
    if (bytes == 8)
        COPY(ca, 8);
    else if (is_reused)
        COPY(ca, 16);
    else
        COPY(cg, 16);
}

// Makes one batch of the copies that this work-item has started since the last.
INLINE void close_copies(void) { PTX("cp.async.commit_group;" ::: "memory"); }

// Returns when all but the latest `pending` batches have arrived.
INLINE void await_copies(const int pending)
{
    switch (pending) {  // the instruction takes only a literal
    case 0: PTX("cp.async.wait_group 0;" ::: "memory"); break;
    case 1: PTX("cp.async.wait_group 1;" ::: "memory"); break;
    case 2: PTX("cp.async.wait_group 2;" ::: "memory"); break;
    case 3: PTX("cp.async.wait_group 3;" ::: "memory"); break;
    default: PTX("cp.async.wait_group 4;" ::: "memory");
    }
}

// Without a branch, which the compiler would put around the conversion and the address too.
INLINE void store_halves_if(const bool exists, const float4 value, global stored *to)
{
    PTX("{ .reg .pred p; .reg .b32 a, b; setp.ne.u32 p, %5, 0;"
        "  cvt.rn.f16x2.f32 a, %2, %1; cvt.rn.f16x2.f32 b, %4, %3;"
        "  @p st.global.v2.b32 [%0], {a, b}; }"
        :: "l"(to), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"((int)exists)
        : "memory");
}

// Lane 8 m + r points to the 16 bytes of row r of matrix m.
INLINE Fragment load_fragment(const Place row, local Exchange *exchange)
{
    uint x, y, z, w;
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(row) : "memory");
    return (Fragment)(x, y, z, w);
}

// The same, with each of the four matrices transposed.
INLINE Fragment load_transposed(const Place row, local Exchange *exchange)
{
    uint x, y, z, w;
    PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(row) : "memory");
    return (Fragment)(x, y, z, w);
}

// Eight columns: (upper, upper, lower, lower).
INLINE float4 multiply_half(const Fragment a, const uint2 b, const float4 sums)
{
    float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
    PTX("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(x, y, z, w);
}

// sums += a b
INLINE void multiply_fragments(Sums *sums, const Fragment a, const Fragment b,
                               local Exchange *exchange)
{
    const float4 left = multiply_half(a, b.xy, (float4)(sums->upper.xy, sums->lower.xy));
    const float4 right = multiply_half(a, b.zw, (float4)(sums->upper.zw, sums->lower.zw));
    sums->upper = (float4)(left.xy, right.xy);
    sums->lower = (float4)(left.zw, right.zw);
}

#else

#define UNROLLED _Pragma("unroll 1")  // the twins' barriers are slow to compile

// Where the lanes show each other what they hold: [matrix][lane].
typedef struct {
    uint a[GROUP_ITEMS / WARP][4][WARP], b[GROUP_ITEMS / WARP][4][WARP];
} Exchange;

typedef local uchar *Place;

INLINE Place aligned_place(local uint4 *memory) { return (Place)memory; }

INLINE void start_copy(const Place to, global const stored *from, const int index, const int bytes,
                       const bool exists, const bool is_reused)
{
    for (int half_number = 0; half_number < bytes / 2; half_number++)
        ((local ushort *)to)[half_number] = exists ? from[index + half_number] : 0;
}

INLINE void close_copies(void) {}

INLINE void await_copies(const int pending) {}

INLINE void store_halves_if(const bool exists, const float4 value, global stored *to)
{
    if (exists)
        vstore_half4(value, 0, (global half *)to);
}

INLINE Fragment load_matrices(const Place row, local Exchange *exchange, const bool turned)
{
    const int warp = get_local_id(0) / WARP, lane = get_local_id(0) % WARP;
    local uint(*matrices)[WARP] = exchange->a[warp];
    local ushort *matrix = (local ushort *)matrices[lane / 8];
    for (int column = 0; column < 8; column++)
        matrix[turned ? 8 * column + lane % 8 : lane % 8 * 8 + column] =
            ((local const ushort *)row)[column];
    barrier(CLK_LOCAL_MEM_FENCE);
    const Fragment mine = {matrices[0][lane], matrices[1][lane], matrices[2][lane],
                           matrices[3][lane]};
    barrier(CLK_LOCAL_MEM_FENCE);
    return mine;
}

#define load_fragment(row, exchange) load_matrices(row, exchange, false)
#define load_transposed(row, exchange) load_matrices(row, exchange, true)

INLINE float dot_of_rows(local const uint *a, local const uint *b)
{
    const float8 terms = vload_half8(0, (local const half *)a)
                       * vload_half8(0, (local const half *)b);
    return dot(terms.lo + terms.hi, (float4)1.0f);
}

INLINE float product_at(local uint a[4][WARP], local uint b[4][WARP], const int row,
                        const int column)
{
    return dot_of_rows(&a[row / 8][row % 8 * 4], &b[column / 8 * 2][column % 8 * 4])
         + dot_of_rows(&a[row / 8 + 2][row % 8 * 4], &b[column / 8 * 2 + 1][column % 8 * 4]);
}

INLINE float4 products_of_row(local uint a[4][WARP], local uint b[4][WARP], const int row,
                              const int t)
{
    return (float4)(product_at(a, b, row, 2 * t), product_at(a, b, row, 2 * t + 1),
                    product_at(a, b, row, 2 * t + 8), product_at(a, b, row, 2 * t + 9));
}

INLINE void show_fragment(local uint matrices[4][WARP], const int lane, const Fragment mine)
{
    matrices[0][lane] = mine.x;
    matrices[1][lane] = mine.y;
    matrices[2][lane] = mine.z;
    matrices[3][lane] = mine.w;
}

INLINE void multiply_fragments(Sums *sums, const Fragment a, const Fragment b,
                               local Exchange *exchange)
{
    const int warp = get_local_id(0) / WARP, lane = get_local_id(0) % WARP;
    show_fragment(exchange->a[warp], lane, a);
    show_fragment(exchange->b[warp], lane, b);
    barrier(CLK_LOCAL_MEM_FENCE);
    sums->upper += products_of_row(exchange->a[warp], exchange->b[warp], lane / 4, lane % 4);
    sums->lower += products_of_row(exchange->a[warp], exchange->b[warp], lane / 4 + 8, lane % 4);
    barrier(CLK_LOCAL_MEM_FENCE);
}

#endif
