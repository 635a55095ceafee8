// How work-groups of one launch hand results to each other. A group that has stored its share
// raises a counter, and a group that needs those results waits at a gate until the counter is high
// enough. OpenCL 1.2 promises no such order, so only chain.cl has real gates.
//
// USE_PTX  1 for NVIDIA's instructions, which also drop what is stale in a unit's own cache

typedef struct {
    bool is_real;
    global uint *counter;  // that this work-item watches, if `count` is above 0
    uint count;
    int patience;           // how often it looks
    global uint *given_up;  // gets the bit GIVEN_UP when that was not enough
} Gate;

#define GIVEN_UP 0x40000000
#define NO_GATE (Gate){false, 0, 0, 0, 0}

#if USE_PTX

INLINE uint acquire(global uint *counter)
{
    uint count;
    __asm__ __volatile__("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(count) : "l"(counter) : "memory");
    return count;
}

INLINE void release(global uint *counter)
{
    __asm__ __volatile__("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(counter) : "memory");
}

#else

INLINE uint acquire(global uint *counter) { return atomic_add(counter, 0); }
INLINE void release(global uint *counter) { atomic_inc(counter); }

#endif

// The whole group calls this together.
INLINE void pass_gate(const Gate gate)
{
    if (!gate.is_real)
        return;
    if (gate.count > 0) {
        int looks = 0;
        while (looks < gate.patience && acquire(gate.counter) < gate.count)
            looks++;
        if (looks == gate.patience)
            atomic_or(gate.given_up, GIVEN_UP);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}
