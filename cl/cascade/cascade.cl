// The stages of a Viola-Jones cascade, for LANES windows that lie side by side in a tile.
//
// Each tree of a stage leads a window to a leaf, and the window passes if those add up to the
// stage's threshold. Leaves are in fixed point, so any split of that sum gives the same result.
//
// nodes   [step - 1][tree][TREE_NODES]: a copy for each step, since corners are cell_at's
// stages  [STAGES + 1]
//
// LANES       1, or the width of a CPU's vectors
// IS_LBP      1 for local binary patterns, 0 for Haar features
// TREE_NODES  in the largest tree; 1 if all are stumps

#include "cascade/pyramid.cl"
#include "cascade/hits.cl"

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

#if LANES == 1
#define VECTOR(name) name
#define load_lanes(from) (*(from))
#define any_lane(truths) (truths)
#else
#pragma clang diagnostic ignored "-Wpsabi"  // see tensor.cl
#pragma clang diagnostic ignored "-Wpass-failed"  // PoCL prints that it could not unroll
#define VECTOR(name) JOIN(name, LANES)
#define load_lanes(from) JOIN(vload, LANES)(0, from)
#define any_lane(truths) any(truths)
#endif

typedef VECTOR(int) ints;
typedef VECTOR(uint) uints;
typedef VECTOR(float) floats;

typedef struct {
    int first_tree, threshold;
} Stage;

// A branch is a leaf's value, or TO_NODE plus a later node's place in the tree.
#define TO_NODE INT_MIN

#define CASCADE_ARGUMENTS \
    global const Node *restrict nodes, global const Stage *restrict stages, const int tree_count

INLINE ints sum_within(PLANE const uint *window, const ushort4 corners)
{
    return VECTOR(as_int)(load_lanes(window + corners.x) - load_lanes(window + corners.y)
                        - load_lanes(window + corners.z) + load_lanes(window + corners.w));
}

#if IS_LBP

typedef struct {
    ushort4 columns, rows;  // the edges of 3x3 cells
    int2 branches, unused;
    uint8 left_codes;
} Node;

INLINE ints cell_sum(PLANE const uint *window, const ushort2 columns, const ushort2 rows)
{
    return sum_within(window, columns.xyxy + rows.xxyy);
}

INLINE uints one_of(const uint4 words, const ints twos, const ints ones)
{
    return twos ? (ones ? (uints)words.w : words.z) : (ones ? (uints)words.y : words.x);
}

// The code has a bit for each outer cell, set if it is no darker than the middle one. They run
// clockwise from the top left, highest first, so the top row picks a word of `left_codes`.
INLINE ints goes_left(const Node node, PLANE const uint *window, const floats gain)
{
    const ushort4 x = node.columns, y = node.rows;
    const ints middle = cell_sum(window, x.s12, y.s12);
    const ints left = cell_sum(window, x.s01, y.s01) >= middle;
    const ints centre = cell_sum(window, x.s12, y.s01) >= middle;
    const ints right = cell_sum(window, x.s23, y.s01) >= middle;
    const uints word = left ? one_of(node.left_codes.hi, centre, right)
                            : one_of(node.left_codes.lo, centre, right);
    const uints bit = (cell_sum(window, x.s23, y.s12) >= middle ? (uints)16 : 0)
                    | (cell_sum(window, x.s23, y.s23) >= middle ? (uints)8 : 0)
                    | (cell_sum(window, x.s12, y.s23) >= middle ? (uints)4 : 0)
                    | (cell_sum(window, x.s01, y.s23) >= middle ? (uints)2 : 0)
                    | (cell_sum(window, x.s01, y.s12) >= middle ? (uints)1 : 0);
    return (word >> bit & 1) != 0;
}

INLINE floats gain_of(PLANE const uint *window, const Tile *tile) { return 1.0f; }

#else

typedef struct {
    ushort8 corners;  // of the first two rectangles
    ushort4 third_corners;
    int2 branches;
    float4 weights;  // and last, the threshold
} Node;

INLINE floats area_sum(PLANE const uint *window, const ushort4 corners)
{
    return VECTOR(convert_float)(sum_within(window, corners));
}

INLINE ints goes_left(const Node node, PLANE const uint *window, const floats gain)
{
    floats value = node.weights.x * area_sum(window, node.corners.lo)
                 + node.weights.y * area_sum(window, node.corners.hi);
    if (node.weights.z != 0.0f)
        value += node.weights.z * area_sum(window, node.third_corners);
    return value * gain < node.weights.w;
}

// 1 / (area * standard deviation), over the window less its border. As in OpenCV, a window whose
// deviation is at most 10 is flat and is not looked at: its gain is 0.
INLINE floats gain_of(PLANE const uint *window, const Tile *tile)
{
    const int area = (WINDOW_WIDTH - 2) * (WINDOW_HEIGHT - 2);
    const int right = WINDOW_WIDTH - 1, bottom = WINDOW_HEIGHT - 1;
    const ushort4 corners = (ushort4)(cell_at(tile, 1, 1), cell_at(tile, right, 1),
                                      cell_at(tile, 1, bottom), cell_at(tile, right, bottom));
    // area * squares - sum * sum would need 64 bits, so the squares are taken about a whole mean.
    const ints sum = sum_within(window, corners), mean = sum / area, rest = sum - mean * area;
    const ints squares = sum_within(window + SQUARES, corners) - mean * (sum + rest);
    const floats spread = (float)area * VECTOR(convert_float)(squares)
                        - VECTOR(convert_float)(rest * rest);
    return spread > 100.0f * area * area ? 1.0f / sqrt(spread) : 0.0f;
}

#endif

// The sum of the leaves of every `stride`-th tree, from `first` up to `end`.
INLINE ints sum_leaves(global const Node *nodes, const int first, const int end, const int stride,
                       PLANE const uint *window, const floats gain)
{
    ints sum = 0;
    #pragma unroll 2
    for (int tree = first; tree < end; tree += stride) {
        ints branch = TO_NODE;
        for (int place = 0; place < TREE_NODES; place++) {
            const ints is_here = branch == TO_NODE + place;
            if (place > 0 && !any_lane(is_here))
                continue;
            const Node node = nodes[tree * TREE_NODES + place];
            const ints left = node.branches.x, right = node.branches.y;
            branch = is_here ? (goes_left(node, window, gain) ? left : right) : branch;
        }
        sum += branch;
    }
    return sum;
}
