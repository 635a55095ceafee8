// A sliding window. Most kernels have theirs as constants, which fold into whatever takes one.

typedef struct {
    int size_y, size_x;        // taps
    int stride_y, stride_x;    // input pixels from one output pixel to the next
    int padding_y, padding_x;  // rows above the map and columns to its left
    int dilation;              // input pixels from one tap to the next
    int is_pointwise;          // each output pixel reads the same pixel of the input, and no other
} Window;
