// Whether tensor cores work here, with LOCAL_BYTES of local memory: one warp multiplies two 16x16
// matrices at the far end of it. NVIDIA's driver reports 48 KB, but gives what the chip has.
//
// operands  [2][16][16] halves: the left side and the right side
// product   [lane] Sums

#define GROUP_ITEMS 32

#include "common/tensor.cl"
#include "gemm/warp_matrix.cl"

kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void multiply_squares(global const stored *operands, global Sums *product)
{
    local uint4 memory[LOCAL_BYTES / 16];
    local Exchange exchange;
    const Place a = aligned_place(memory) + LOCAL_BYTES - 1024 - 128, b = a + 512;
    const int lane = get_local_id(0);

    start_copy(a + 16 * lane, operands, 8 * lane, 16, true, false);
    start_copy(b + 16 * lane, operands, 256 + 8 * lane, 16, true, false);
    close_copies();
    await_copies(0);
    barrier(CLK_LOCAL_MEM_FENCE);

    const Fragment left = load_fragment(a + lane % 16 * 32 + lane / 16 * 16, &exchange);
    const Fragment right = load_transposed(b + lane % 16 * 32 + lane / 16 * 16, &exchange);
    Sums sums = {(float4)0.0f, (float4)0.0f};
    multiply_fragments(&sums, left, right, &exchange);
    product[lane] = sums;
}
