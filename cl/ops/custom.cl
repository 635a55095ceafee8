// The frame around a custom layer's own file, which docs/extending.md describes.
//
// That file has a plain function for one value of each result. The kernels below it call those, and
// see to the layout, the padding, the precision and the sums. tensor.cl is not included, and every
// name that is not public starts with cldarknet_, so that no name of ours can clash with a user's.
//
// CLDARKNET_OPTIONS(DO)     DO(type, name, value) for each option
// CLDARKNET_PARAMETERS(DO)  DO(name) for each learned array
// CLDARKNET_IS_HALF         1 if tensors are stored as halves
// CLDARKNET_KERNEL          which to build: 0 forward, 1 backward, 2 the parameters' gradients.
//                           A layer needs only the functions of those that it is used in.

#define channel cldarknet_channel  // a keyword to Intel's FPGA compiler

#if CLDARKNET_IS_HALF
typedef half cldarknet_stored;
#define cldarknet_load(from, address) vload_half(address, from)
#define cldarknet_store(value, to, address) vstore_half(value, address, to)
#else
typedef float cldarknet_stored;
#define cldarknet_load(from, address) (from)[address]
#define cldarknet_store(value, to, address) ((to)[address] = (value))
#endif

// One picture's part of a tensor. One that is not computed yet has no values.
typedef struct {
    int channels, height, width;
    int cldarknet_pixel_stride;
    global const cldarknet_stored *cldarknet_values;
} Map;

#define cldarknet_option(type, name, value) type name;
#define cldarknet_parameter(name) global const float *name;

typedef struct {
    Map x, y, dy;
    CLDARKNET_PARAMETERS(cldarknet_parameter)
    CLDARKNET_OPTIONS(cldarknet_option)
} Layer;

// Zero outside the map.
static inline float at(const Map map, const int channel, const int row, const int column)
{
    if (!map.cldarknet_values || (uint)channel >= (uint)map.channels
        || (uint)row >= (uint)map.height || (uint)column >= (uint)map.width)
        return 0.0f;
    return cldarknet_load(map.cldarknet_values,
                          (row * map.width + column) * map.cldarknet_pixel_stride + channel);
}

#include USER_FILE

typedef struct {
    int offset, pixel_stride, batch, height, width, channels;
} cldarknet_Layout;

// Where each array lies among the layer's parameters, and how many those are in all.
#define cldarknet_span(name) struct { int start, count; } name;

typedef struct {
    CLDARKNET_PARAMETERS(cldarknet_span)
    int cldarknet_count;
} cldarknet_Spans;

static inline Map cldarknet_map(global const cldarknet_stored *values, const cldarknet_Layout t,
                                const int picture)
{
    const int start = t.offset + picture * t.height * t.width * t.pixel_stride;
    const Map map = {t.channels, t.height, t.width, t.pixel_stride, values ? values + start : 0};
    return map;
}

#define cldarknet_pointer(name) parameters + spans.name.start,
#define cldarknet_value(type, name, value) value,
#define CLDARKNET_LAYER(y, dy, picture)                                                      \
    {cldarknet_map(x, in, picture), cldarknet_map(y, out, picture),                          \
     cldarknet_map(dy, from, picture),                                                       \
     CLDARKNET_PARAMETERS(cldarknet_pointer) CLDARKNET_OPTIONS(cldarknet_value)}

// Every kernel takes these. Forward, y and dy are null.
#define CLDARKNET_ARGUMENTS                                                                  \
    global const cldarknet_stored *x, const cldarknet_Layout in,                             \
    global const cldarknet_stored *y, const cldarknet_Layout out,                            \
    global const cldarknet_stored *dy, const cldarknet_Layout from,                          \
    global const float *parameters, const cldarknet_Spans spans

#if CLDARKNET_KERNEL == 0
#define cldarknet_function forward
#else
#define cldarknet_function backward
#endif

#if CLDARKNET_KERNEL < 2
// One work-item writes one value of y or of dx, padding included.
kernel void cldarknet_map_values(CLDARKNET_ARGUMENTS, global cldarknet_stored *result,
                                 const cldarknet_Layout to)
{
    const int item = get_global_id(0), padded = (to.channels + 3) & ~3;
    const int channel = item % padded, pixel = item / padded, line = pixel / to.width;
    if (line >= to.batch * to.height)
        return;
    const Layer self = CLDARKNET_LAYER(y, dy, line / to.height);
    float value = 0.0f;
    if (channel < to.channels)
        value = cldarknet_function(self, channel, line % to.height, pixel % to.width);
    cldarknet_store(value, result, to.offset + pixel * to.pixel_stride + channel);
}

#else
#define cldarknet_share(name)                                                                \
    if ((uint)(place - spans.name.start) < (uint)spans.name.count)                           \
        sum += name##_gradient(self, place - spans.name.start, line % out.height,            \
                               pixel % out.width);

// One work-item adds up one parameter's shares over a run of y's pixels.
// parts  [run][parameter]
kernel void cldarknet_sum_shares(CLDARKNET_ARGUMENTS, global float *parts, const int run_length)
{
    const int item = get_global_id(0), place = item % spans.cldarknet_count;
    const int pixels = out.batch * out.height * out.width, run = item / spans.cldarknet_count;
    if (run > (pixels - 1) / run_length)
        return;
    float sum = 0.0f;
    for (int pixel = run * run_length; pixel < min((run + 1) * run_length, pixels); pixel++) {
        const int line = pixel / out.width;
        const Layer self = CLDARKNET_LAYER(y, dy, line / out.height);
        CLDARKNET_PARAMETERS(cldarknet_share)
    }
    parts[item] = sum;
}
#endif
