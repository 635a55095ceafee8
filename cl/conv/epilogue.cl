// How every convolution ends:
//
//     y = ACTIVATION(sums + biases),  or with a shortcut,  SHORTCUT_ACTIVATION(that + shortcut).
//
// ACTIVATION, SHORTCUT_ACTIVATION  functions of activations.cl
// HAS_SHORTCUT                     1 if `shortcut` is added; otherwise it is a null pointer

#include "common/tensor.cl"
#include "common/activations.cl"

// The arguments that every family's kernels start with.
#define CONVOLUTION_ARGUMENTS                                           \
    global const stored *restrict x, const Layout in,                   \
    global stored *restrict y, const Layout out,                        \
    global const stored *restrict shortcut, const Layout shortcut_layout, \
    global const stored *restrict weights, global const float *restrict biases

// Where results go, and what is done to them on the way.
typedef struct {
    global stored *y;
    Layout out;
    global const stored *shortcut;
    Layout shortcut_layout;
} Output;

#define OUTPUT_FROM_ARGUMENTS {y, out, shortcut, shortcut_layout}

INLINE floatv activated(const Output to, const int pixel, const int filter, const floatv biased_sum)
{
    const floatv value = ACTIVATION(biased_sum);
    if (!HAS_SHORTCUT)
        return value;
    return SHORTCUT_ACTIVATION(value + load(to.shortcut, to.shortcut_layout, pixel, filter));
}

INLINE void epilogue(const Output to, const int pixel, const int filter, const floatv biased_sum)
{
    store(to.y, to.out, pixel, filter, activated(to, pixel, filter, biased_sum));
}
