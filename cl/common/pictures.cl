// What the host tells the device about a batch, and what comes back. kernels/detect/pictures.py and
// kernels/detect/boxes.py hold the same records.

// From a video's samples to red, green and blue. The factors are in 8,192ths.
typedef struct {
    int black, luma, red_v, green_u, green_v, blue_u;
} ColourMatrix;

// The upload starts with one of these for each picture. The 8-bit pixels follow.
typedef struct {
    uint start;  // bytes from the start of the upload to the pixels
    int width, height, is_bgr;
    ColourMatrix matrix;  // all zeros, unless the pixels are a video's planes
    // The part of the network's input that the picture fills: less if letterboxed, more if cropped.
    int left, top, fitted_width, fitted_height;
    float step_x, step_y;  // picture pixels from one fitted pixel to the next
    // A box's way back, from fractions of the input to those of the picture: (x - shift) * scale.
    float shift_x, shift_y, scale_x, scale_y;
    float score_threshold, overlap_threshold;
    int across_classes;  // NMS takes all classes as one
    float margin;        // pixels that NMS adds to each width and height
} Picture;

// One class of one box.
typedef struct {
    float x, y, width, height;  // centre and size, in fractions of the picture
    float angle;                // of an oriented box, in radians from x towards y
    float score;
    int class_id;
    int box;  // its place in Darknet's order: head, cell, anchor. This breaks ties.
    int picture;
} Candidate;

// `count` Candidates follow it, in any order.
typedef struct {
    int count;
    int needed_capacity;  // above 0 if a picture's candidates did not fit; the rest is then void
    int overflowed;       // the network's values were too large for halves
    int chain_gave_up;    // see chain.cl
    int unused[5];        // makes this header as long as a Candidate
} Results;

// The counters of one picture: first all its candidates, then those of each class.
INLINE int counters_of(const int picture, const int classes) { return picture * (1 + classes); }

// Appends a candidate to its picture's list, in any order. Past `capacity` it only counts, so that
// the host can make room and decode again.
//
// counters    its picture's
// candidates  [picture][capacity]
INLINE void offer(const Candidate found, global int *counters, global Candidate *candidates,
                  const int capacity)
{
    const int place = atomic_inc(counters);
    atomic_inc(counters + 1 + found.class_id);
    if (place < capacity)
        candidates[found.picture * capacity + place] = found;
}
