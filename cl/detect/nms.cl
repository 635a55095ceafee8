// Non-maximum suppression. One work-group takes one class of one picture. Where classes suppress
// each other, the first group takes them all.
//
// Darknet sorts the boxes and goes down the list. Here each round finds the best box that is left,
// keeps it and drops what it overlaps. That visits the boxes in the same order, with no sort and no
// table of pairs, and the list shrinks as it goes.
//
// A round looks at all that is left, so a crowd is sorted and taken a slice at a time. Each slice
// first loses what the boxes that were kept before it overlap. See nms_grid.cl. A short list
// goes to nms_few.cl instead.
//
// GROUP_ITEMS  work-items in a group, a power of two

#include "detect/nms_few.cl"
#include "detect/nms_grid.cl"

#define SLICE 512
#define SCRATCH_LISTS 4  // the members, then a Rank's three ints or a Grid's three lists
#define HEATS (GROUP_ITEMS < 8 ? GROUP_ITEMS : 8)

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

// chain_state  null for a network without chains
kernel void clear_counters(global int *counters, const int count, global Results *results,
                           global const int *chain_state)
{
    const int item = get_global_id(0);
    if (item < count)
        counters[item] = 0;
    if (item == 0) {
        results->count = results->needed_capacity = results->overflowed = 0;
        results->chain_gave_up = chain_state ? *chain_state : 0;
    }
}

// candidates  [picture][capacity]
// scratch     [picture][capacity][SCRATCH_LISTS], shared out by the classes' counts
kernel __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void suppress(global const Picture *pictures, global const int *counters,
              global const Candidate *candidates, const int capacity, global int *scratch,
              global Results *results, const int by_distance, const float beta)
{
    local Rank ranks[GROUP_ITEMS], finalists[HEATS];
    local int gathered;
    local Few few;

    const int item = get_local_id(0), class_id = get_group_id(0), picture = get_group_id(1);
    counters += counters_of(picture, get_num_groups(0));
    const Picture own = pictures[picture];
    const int total = counters[0];
    const int count = !own.across_classes ? counters[1 + class_id] : class_id == 0 ? total : 0;
    if (total > capacity && item == 0)
        atomic_max(&results->needed_capacity, total);
    if (total > capacity || count == 0)
        return;  // the whole group leaves together

    candidates += picture * capacity;
    const bool are_few = count <= FEW;
    global int *members = scratch + SCRATCH_LISTS * picture * capacity;
    for (int earlier = 0; !are_few && earlier < class_id; earlier++)
        members += SCRATCH_LISTS * counters[1 + earlier];

    if (item == 0)
        gathered = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int index = item; index < total; index += GROUP_ITEMS) {
        const Rank rank = rank_of(candidates[index], index);
        if (!own.across_classes && candidates[index].class_id != class_id)
            continue;
        if (are_few)
            few.ranks[atomic_inc(&gathered)] = rank;
        else
            members[atomic_inc(&gathered)] = index;
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    const float2 margin = own.margin / (float2)(own.width, own.height);
    const Rule rule = {own.overlap_threshold, by_distance, beta, margin};
    if (FEW && are_few) {
        suppress_few(&few, count, candidates, rule, results, item);
        return;
    }
    global Candidate *kept = (global Candidate *)(results + 1);
    if (isinf(rule.threshold)) {  // no NMS
        for (int place = item; place < count; place += GROUP_ITEMS)
            kept[atomic_inc(&results->count)] = candidates[members[place]];
        return;
    }
    if (count > SLICE)
        sort_best_first(members, count, (global Rank *)(members + count), candidates, item);

    Grid grid = {members + count, members + 2 * count, members + 3 * count, 0, 0};
    int keepers = 0;
    for (int start = 0; start < count; start += SLICE) {
        // Each item owns every GROUP_ITEMS-th member, and closes the gaps among its own.
        int end = min(start + SLICE, count), winner = NOBODY;
        if (start > 0)
            grid = file_keepers(grid, keepers, candidates, item);
        do {
            const Candidate last_kept = candidates[max(winner, 0)];
            // Its place is asked for now and used after the round, so that nobody waits for it.
            const bool reports = winner != NOBODY && item == 0;
            const int slot = reports ? atomic_inc(&results->count) : 0;
            Rank best = {-INFINITY, INT_MAX, NOBODY};
            int new_end = start + item;
            for (int place = start + item; place < end; place += GROUP_ITEMS) {
                const int index = members[place];
                const Candidate other = candidates[index];
                if (winner == NOBODY ? start > 0 && is_suppressed(other, grid, candidates, rule)
                                     : index == winner || overlaps(last_kept, other, rule))
                    continue;
                members[new_end] = index;
                new_end += GROUP_ITEMS;
                best = better(rank_of(other, index), best);
            }
            end = new_end;
            if (reports)
                grid.keepers[keepers] = winner;
            keepers += winner != NOBODY;

            winner = best_of_group(ranks, finalists, best, item).index;
            if (reports)
                kept[slot] = last_kept;
        } while (winner != NOBODY);
    }
}
