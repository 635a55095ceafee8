// Non-maximum suppression. One work-group takes one class of one picture.
//
// Darknet sorts the boxes and goes down the list. Here each round finds the best box that is left,
// keeps it and drops what it overlaps. That visits the boxes in the same order, with no sort and no
// table of pairs, and the list shrinks as it goes. Ties go to the earlier box, so the result does
// not depend on the order in which candidates were appended.
//
// GROUP_ITEMS  work-items in a group, a power of two

#include "tensor.cl"
#include "pictures.cl"

// A candidate's place in the order, and in the list.
typedef struct {
    float score;
    int box, index;
} Rank;

#define NOBODY (-1)
#define HEATS (GROUP_ITEMS < 8 ? GROUP_ITEMS : 8)

INLINE Rank better(const Rank a, const Rank b)
{
    return a.score > b.score || (a.score == b.score && a.box < b.box) ? a : b;
}

// Heats, then a final: two barriers, where a tree has one for each of its levels.
INLINE Rank best_of_group(local Rank *ranks, local Rank *finalists, Rank mine, const int item)
{
    ranks[item] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < HEATS) {
        #pragma unroll
        for (int rival = HEATS; rival < GROUP_ITEMS; rival += HEATS)
            mine = better(mine, ranks[item + rival]);
        finalists[item] = mine;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    Rank best = finalists[0];
    #pragma unroll
    for (int heat = 1; heat < HEATS; heat++)
        best = better(best, finalists[heat]);
    return best;
}

// IoU, less (distance between the centres^2 / diagonal of the enclosing box^2)^beta for DIoU.
INLINE bool overlaps(const Candidate a, const Candidate b, const float threshold,
                     const bool by_distance, const float beta)
{
    const float2 a_centre = (float2)(a.x, a.y), a_half = 0.5f * (float2)(a.width, a.height);
    const float2 b_centre = (float2)(b.x, b.y), b_half = 0.5f * (float2)(b.width, b.height);
    const float2 a_low = a_centre - a_half, a_high = a_centre + a_half;
    const float2 b_low = b_centre - b_half, b_high = b_centre + b_half;

    const float2 shared = fmin(a_high, b_high) - fmax(a_low, b_low);
    if (shared.x <= 0.0f || shared.y <= 0.0f)
        return false;
    const float intersection = shared.x * shared.y;
    const float iou = intersection / (a.width * a.height + b.width * b.height - intersection);
    if (!by_distance || !(iou > threshold))
        return iou > threshold;

    const float2 apart = a_centre - b_centre, enclosing = fmax(a_high, b_high) - fmin(a_low, b_low);
    return iou - pow(dot(apart, apart) / dot(enclosing, enclosing), beta) > threshold;
}

kernel void clear_counters(global int *counters, const int count, global Results *results)
{
    const int item = get_global_id(0);
    if (item < count)
        counters[item] = 0;
    if (item == 0)
        results->count = results->needed_capacity = results->overflowed = 0;
}

// candidates, members  [picture][capacity]. `members` is scratch: indices, grouped by class.
kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void suppress(global const Picture *pictures, global const int *counters,
              global const Candidate *candidates, const int capacity, global int *members,
              global Results *results, const int by_distance, const float beta)
{
    local Rank ranks[GROUP_ITEMS], finalists[HEATS];
    local int gathered;

    const int item = get_local_id(0), class_id = get_group_id(0), picture = get_group_id(1);
    counters += counters_of(picture, get_num_groups(0));
    const int total = counters[0], count = counters[1 + class_id];
    if (total > capacity && item == 0)
        atomic_max(&results->needed_capacity, total);
    if (total > capacity || count == 0)
        return;  // the whole group leaves together

    candidates += picture * capacity;
    members += picture * capacity;
    for (int earlier = 0; earlier < class_id; earlier++)
        members += counters[1 + earlier];

    if (item == 0)
        gathered = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int index = item; index < total; index += GROUP_ITEMS)
        if (candidates[index].class_id == class_id)
            members[atomic_inc(&gathered)] = index;
    barrier(CLK_GLOBAL_MEM_FENCE);

    // From here each item owns every GROUP_ITEMS-th member, and closes the gaps among its own.
    const float threshold = pictures[picture].overlap_threshold;
    global Candidate *kept = (global Candidate *)(results + 1);
    int end = count, winner = NOBODY;
    do {
        const Candidate last_kept = candidates[max(winner, 0)];
        // Its place is asked for now and used after the round, so that nobody waits for it.
        const bool reports = winner != NOBODY && item == 0;
        const int slot = reports ? atomic_inc(&results->count) : 0;
        Rank best = {-INFINITY, INT_MAX, NOBODY};
        int new_end = item;
        for (int place = item; place < end; place += GROUP_ITEMS) {
            const int index = members[place];
            const Candidate other = candidates[index];
            if (index == winner ||
                (winner != NOBODY && overlaps(last_kept, other, threshold, by_distance, beta)))
                continue;
            members[new_end] = index;
            new_end += GROUP_ITEMS;
            const Rank rank = {other.score, other.box, index};
            best = better(rank, best);
        }
        end = new_end;

        winner = best_of_group(ranks, finalists, best, item).index;
        if (reports)
            kept[slot] = last_kept;
    } while (winner != NOBODY);
}
