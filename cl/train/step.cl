// What the host tells the device about a mini-batch. kernels/train/target.py holds the same.

typedef struct {
    uint seed;         // differs for every mini-batch
    int is_early;      // [region] pulls all boxes to their anchors for the first 12,800 pictures
    int step;          // counts updates, from 1
    int average;       // what the update does to the moving average: an Averaging
    float rate;
    float adam_mean_gain, adam_square_gain;  // 1 / (1 - B1^step) and 1 / (1 - B2^step)
} Step;

// What the gradients are multiplied by: see loss_scale.cl. In fp32 it stays 1.
typedef struct {
    float scale, calm_steps;
    int overflowed;
} Scaling;

enum Averaging { LEAVE, START, FOLLOW, ADOPT };

// Centre and size in fractions of the input. For a classifier, the area is the class's share of a
// mixed picture, and the picture's first truth has what the others leave.
typedef struct {
    float x, y, width, height;
    int class_id;
} Truth;

// Picture p's truths are truths[starts[p]] up to truths[starts[p + 1]].
#define TRUTH_ARGUMENTS \
    global const Step *step, global const int *starts, global const Truth *truths
