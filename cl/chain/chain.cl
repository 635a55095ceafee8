// A chain: many small launches in one. On an H100 a launch takes 5 us, and a hand-over here 1 us.
//
// What would have been a launch is a step, and what would have been one of its work-groups is a
// share. The shares of all steps are numbered in order. A group claims the next one from a counter,
// prepares it, waits at its gate for the steps that it depends on, computes it and claims again:
//
//     shares  | 0  1  2  3  4 | 5  6  7 | 8  9 | 10  11  12  |
//     steps   |  convolution  |  pool   | copy | convolution |
//     waits for                  step 0   step 0  steps 1 and 2
//
// A share waits only for earlier ones, which running groups have claimed. So nothing depends on the
// groups running together: even one alone would finish.
//
// The file that includes this one supplies the family's `Memory` and `run_product`.
//
// MOST_STEPS, MOST_WAITS  in a chain, and for one step
//
// The constants of conv_direct.cl and resample.cl are those of its depthwise steps and its pools.

#include "conv/conv_direct.cl"
#include "ops/resample.cl"

#define COUNTER_SPACING 32  // a cache line each
#define CLAIMER (GROUP_ITEMS - 1)  // not in the first warp, which is busy releasing

// kernels/chain/steps.py holds the same kinds and record. Products follow, one kind for each tile.
enum { ADD_PARTS, DEPTHWISE, POOL, UPSAMPLE, PRODUCT };

typedef struct {
    int step, shares;  // both 0 in a place that is not used
} Wait;

typedef struct {
    int kind, first_share;
    int turns;                       // sites that each item takes, unless it is a product
    Layout in, out, shortcut, echo;  // within `maps`
    int weights, biases;             // bytes into `constants`
    int parts, part_count;           // floats into `scratch`
    int tiles, weight_terms;
    Window window;
    Ending ending;
    float scale;
    Wait waits[MOST_WAITS];
} Step;

INLINE void run_site(global const Step *step, const Convolution conv, global const float *parts,
                     const int item)
{
    const Layout out = conv.to.out;
    if (step->kind == DEPTHWISE) {
        convolve_run(conv, run_of_item(out, item));
        return;
    }
    const Site site = site_of_item(out, 4, item);
    if (site.picture >= out.batch)
        return;
    if (step->kind == ADD_PARTS)
        epilogue(conv.to, site.pixel, site.channel,
                 sum_of_parts(parts, step->part_count, conv.biases, out, site));
    else if (step->kind == POOL)
        store(conv.to.y, out, site.pixel, site.channel,
              largest_under(conv.x, conv.in, conv.window, site));
    else
        store(conv.to.y, out, site.pixel, site.channel,
              step->scale * nearest(conv.x, conv.in, conv.window.stride_x, site));
}

// next  the first share that nobody has claimed. It is 0 between launches, unless a gate gave up.
// done  [step][COUNTER_SPACING]: its finished shares
VECTOR_KERNEL __attribute__((reqd_work_group_size(GROUP_ITEMS, 1, 1)))
void run_chain(global stored *maps, global const uchar *restrict constants, global float *scratch,
               global const Step *restrict steps, const int step_count, const uint share_count,
               global uint *next, global uint *done, const int patience)
{
    local Memory memory;
    local uint firsts[MOST_STEPS + 1], claimed;

    const int item = get_local_id(0);
    for (int s = item; s <= step_count; s += GROUP_ITEMS)
        firsts[s] = s < step_count ? steps[s].first_share : share_count;

    for (int s = 0;;) {
        if (item == CLAIMER)
            claimed = atomic_inc(next);
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (claimed >= share_count)
            break;
        while (claimed >= firsts[s + 1])
            s++;

        global const Step *step = steps + s;
        const int share = claimed - firsts[s];
        const Wait wait = step->waits[item % MOST_WAITS];
        const Gate gate = {true, done + wait.step * COUNTER_SPACING,
                           item < MOST_WAITS ? wait.shares : 0, patience, next};
        Convolution conv = {maps, step->in, step->window,
                            (global const stored *)(constants + step->weights),
                            (global const float *)(constants + step->biases),
                            {maps, step->out, maps, step->shortcut, maps, step->echo,
                             step->ending}};
        conv.window.dilation = 1;  // as a constant, it spares many divisions
        global float *parts = scratch + step->parts;
        if (step->kind >= PRODUCT) {
            const Share own = {share % step->tiles, 0, share / step->tiles, step->part_count};
            run_product(step->kind - PRODUCT, conv, own, parts, step->weight_terms, gate, &memory);
        } else {
            const int turns = step->turns;
            pass_gate(gate);
            #pragma unroll 1
            for (int turn = 0; turn < turns; turn++)
                run_site(step, conv, parts, (share * turns + turn) * GROUP_ITEMS + item);
        }

        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (item == 0)
            release(done + s * COUNTER_SPACING);
    }

    // Each group claims once in vain. The last to do so clears up for the next launch.
    if (claimed == share_count + get_num_groups(0) - 1) {
        for (int s = item; s < step_count; s += GROUP_ITEMS)
            done[s * COUNTER_SPACING] = 0;
        if (item == 0)
            *next = 0;
    }
}
