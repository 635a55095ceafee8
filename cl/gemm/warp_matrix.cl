// NVIDIA's tensor cores, behind six functions. Each is one PTX instruction or two, and has a slow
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

INLINE uint local_address(local const uchar *pointer) { return (uint)(size_t)pointer; }

// Starts to copy 8 or 16 bytes past the registers. If they do not exist, zeros arrive.
INLINE void start_copy(local uchar *to, global const stored *from, const int bytes,
                       const bool exists)
{
    if (bytes == 16)
        PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;"
            :: "r"(local_address(to)), "l"(from), "r"(exists ? 16 : 0) : "memory");
    else
        PTX("cp.async.ca.shared.global [%0], [%1], 8, %2;"
            :: "r"(local_address(to)), "l"(from), "r"(exists ? 8 : 0) : "memory");
}

// Makes one batch of the copies that this work-item has started since the last.
INLINE void close_copies(void) { PTX("cp.async.commit_group;" ::: "memory"); }

// Returns when all but the latest `pending` batches have arrived.
#define await_copies(pending) PTX("cp.async.wait_group %0;" :: "n"(pending) : "memory")

// Lane 8 m + r points to the 16 bytes of row r of matrix m.
INLINE Fragment load_fragment(local const uchar *row, local Exchange *exchange)
{
    uint x, y, z, w;
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(local_address(row)) : "memory");
    return (Fragment)(x, y, z, w);
}

// The same, with each of the four matrices transposed.
INLINE Fragment load_transposed(local const uchar *row, local Exchange *exchange)
{
    uint x, y, z, w;
    PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(local_address(row)) : "memory");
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

INLINE void start_copy(local uchar *to, global const stored *from, const int bytes,
                       const bool exists)
{
    for (int half_number = 0; half_number < bytes / 2; half_number++)
        ((local ushort *)to)[half_number] = exists ? from[half_number] : 0;
}

INLINE void close_copies(void) {}

#define await_copies(pending)

INLINE Fragment load_matrices(local const uchar *row, local Exchange *exchange, const bool turned)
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
