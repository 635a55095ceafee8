// Which of two candidates is the better, and whether one suppresses the other. Ties go to the
// earlier box, so no result depends on the order in which candidates were appended.

#include "common/tensor.cl"
#include "common/pictures.cl"

#define NOBODY (-1)

// A candidate's place in the order, and in the list.
typedef struct {
    float score;
    int box, index;
} Rank;

typedef struct {
    float threshold;
    bool by_distance;
    float beta;
    float2 margin;  // added to each box's size
} Rule;

INLINE Rank rank_of(const Candidate candidate, const int index)
{
    const Rank rank = {candidate.score, candidate.box, index};
    return rank;
}

INLINE bool is_better(const Rank a, const Rank b)
{
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

INLINE Rank better(const Rank a, const Rank b) { return is_better(a, b) ? a : b; }

// IoU, less (distance between the centres^2 / diagonal of the enclosing box^2)^beta for DIoU.
INLINE bool overlaps(const Candidate a, const Candidate b, const Rule rule)
{
    const float2 a_centre = (float2)(a.x, a.y), a_size = (float2)(a.width, a.height) + rule.margin;
    const float2 b_centre = (float2)(b.x, b.y), b_size = (float2)(b.width, b.height) + rule.margin;
    const float2 a_low = a_centre - 0.5f * a_size, a_high = a_centre + 0.5f * a_size;
    const float2 b_low = b_centre - 0.5f * b_size, b_high = b_centre + 0.5f * b_size;

    const float2 shared = fmin(a_high, b_high) - fmax(a_low, b_low);
    if (shared.x <= 0.0f || shared.y <= 0.0f)
        return false;
    const float intersection = shared.x * shared.y;
    const float iou = intersection / (a_size.x * a_size.y + b_size.x * b_size.y - intersection);
    if (!rule.by_distance || !(iou > rule.threshold))
        return iou > rule.threshold;

    const float2 apart = a_centre - b_centre, enclosing = fmax(a_high, b_high) - fmin(a_low, b_low);
    return iou - pow(dot(apart, apart) / dot(enclosing, enclosing), rule.beta) > rule.threshold;
}
