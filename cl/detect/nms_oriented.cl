// Non-maximum suppression of oriented boxes, as Ultralytics has it. A box goes if any better one of
// its class overlaps it, even one that goes itself, so each work-item judges one box on its own.
//
// Overlap is "probiou". A box is a Gaussian with covariance R diag(w^2, h^2) R^T / 12, and
//
//     overlap = 1 - sqrt(1 - e^-B),  B = d^T S^-1 d / 4 + ln(det S / (4 sqrt(det V1 det V2))) / 2
//
// where d lies between the centres, V1 and V2 are the covariances, and S is their sum.

#include "detect/nms_compare.cl"

#define TINY 1e-7f

// In pixels, since fractions of a picture would shear it.
typedef struct {
    float2 centre;
    float3 covariance;  // xx, yy, xy
    float root;         // of its determinant
} Gaussian;

INLINE Gaussian gaussian_of(const Candidate box, const float2 pixels)
{
    const float2 size = (float2)(box.width, box.height) * pixels, v = size * size / 12.0f;
    const float c = cos(box.angle), s = sin(box.angle);
    const Gaussian gaussian = {
        (float2)(box.x, box.y) * pixels,
        (float3)(v.x * c * c + v.y * s * s, v.x * s * s + v.y * c * c, (v.x - v.y) * c * s),
        sqrt(v.x * v.y)};
    return gaussian;
}

INLINE float overlap_of(const Gaussian a, const Gaussian b)
{
    const float2 d = a.centre - b.centre;
    const float3 s = a.covariance + b.covariance;
    const float determinant = s.x * s.y - s.z * s.z;
    const float apart = s.x * d.y * d.y + s.y * d.x * d.x - 2.0f * s.z * d.x * d.y;
    const float distance = 0.25f * apart / (determinant + TINY)
                         + 0.5f * log(determinant / (4.0f * a.root * b.root + TINY) + TINY);
    return 1.0f - sqrt(1.0f - exp(-clamp(distance, TINY, 100.0f)) + TINY);
}

// B is at least |d|^2 / (4 trace S), which rules out most pairs without a sine or a logarithm.
INLINE bool may_overlap(const Candidate a, const Candidate b, const float2 pixels,
                        const float most_distance)
{
    const float2 d = (float2)(a.x - b.x, a.y - b.y) * pixels;
    const float4 sizes = (float4)(a.width, a.height, b.width, b.height) * pixels.xyxy;
    return 3.0f * dot(d, d) <= most_distance * dot(sizes, sizes);
}

// candidates  [picture][capacity]
// launch      dimension 0: candidates; dimension 1: pictures
kernel void suppress_oriented(global const Picture *pictures, global const int *counters,
                              global const Candidate *candidates, const int capacity,
                              const int classes, global Results *results)
{
    const int index = get_global_id(0), picture = get_global_id(1);
    const int total = counters[counters_of(picture, classes)];
    if (total > capacity && index == 0)
        atomic_max(&results->needed_capacity, total);
    if (total > capacity || index >= total)
        return;

    candidates += picture * capacity;
    const Picture own = pictures[picture];
    const float2 pixels = (float2)(own.width, own.height);
    const float gap = 1.0f - own.overlap_threshold, most_distance = -log(1.0f - gap * gap);
    const Candidate box = candidates[index];
    const Gaussian mine = gaussian_of(box, pixels);
    for (int other = 0; other < total && !isinf(own.overlap_threshold); other++) {
        const Candidate rival = candidates[other];
        if ((own.across_classes || rival.class_id == box.class_id)
            && is_better(rank_of(rival, other), rank_of(box, index))
            && may_overlap(box, rival, pixels, most_distance)
            && overlap_of(mine, gaussian_of(rival, pixels)) > own.overlap_threshold)
            return;
    }
    ((global Candidate *)(results + 1))[atomic_inc(&results->count)] = box;
}
