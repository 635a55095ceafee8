// NMS among the few candidates that a class usually has. A GPU takes a microsecond for each of
// nms.cl's rounds. Here its work-items sort the candidates and compare all pairs at once, and what
// is left to do in order is one test of bits for each.
//
// FEW          at most 128, or 0 on a device that gains nothing or lacks the local memory
// GROUP_ITEMS  work-items in a group, which call `suppress_few` together

#include "detect/nms_compare.cl"

#define FEW_ROOM (FEW ? FEW : 1)

typedef struct {
    Rank ranks[FEW_ROOM];     // in any order
    Candidate sorted[FEW_ROOM];
    uint4 rivals[FEW_ROOM];   // for each of `sorted`, a bit for each better one that overlaps it
    int first_slot;
} Few;

// Bits of places from 0 to 127.
INLINE uint4 bit_of(const int place)
{
    return (int4)(0, 1, 2, 3) == place / 32 ? (uint4)(1u << place % 32) : (uint4)0;
}

INLINE bool share_a_bit(const uint4 a, const uint4 b)
{
    const uint4 both = a & b;
    return (both.x | both.y | both.z | both.w) != 0;
}

INLINE void suppress_few(local Few *few, const int count, global const Candidate *candidates,
                         const Rule rule, global Results *results, const int item)
{
    for (int place = item; place < count; place += GROUP_ITEMS) {
        const Rank mine = few->ranks[place];
        const Candidate own = candidates[mine.index];
        int before = 0;
        #pragma unroll 4
        for (int other = 0; other < count; other++) {
            const Rank theirs = few->ranks[other];
            before += is_better(theirs, mine) | (!is_better(mine, theirs) & (other < place));
        }
        few->sorted[before] = own;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int place = item; place < count; place += GROUP_ITEMS) {
        const Candidate own = few->sorted[place];
        uint4 rivals = 0;
        for (int other = 0; other < place; other++)
            if (overlaps(few->sorted[other], own, rule))
                rivals |= bit_of(other);
        few->rivals[place] = rivals;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Every item goes down the whole list, which is quicker than hearing from one that has.
    uint4 keepers = 0;
    int kept = 0, slots[(FEW_ROOM + GROUP_ITEMS - 1) / GROUP_ITEMS];
    #pragma unroll
    for (int turn = 0; turn * GROUP_ITEMS < FEW; turn++) {
        slots[turn] = NOBODY;
        for (int place = turn * GROUP_ITEMS; place < min(count, (turn + 1) * GROUP_ITEMS); place++)
            if (!share_a_bit(few->rivals[place], keepers)) {
                slots[turn] = place % GROUP_ITEMS == item ? kept : slots[turn];
                keepers |= bit_of(place);
                kept++;
            }
    }
    if (item == 0)
        few->first_slot = atomic_add(&results->count, kept);
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int turn = 0; turn * GROUP_ITEMS < FEW; turn++)
        if (slots[turn] != NOBODY)
            ((global Candidate *)(results + 1))[few->first_slot + slots[turn]] =
                few->sorted[turn * GROUP_ITEMS + item];
}
