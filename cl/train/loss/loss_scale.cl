// Training in halves. Gradients are stored times a scale, since small ones would round to zero.
// The losses work on fp32 tensors, between `widen` and `narrow`. The update unscales.
//
// The scale is found by trying, all on the device: after an overflow the update is skipped and the
// scale halves, and after enough steps without one it doubles.

#include "common/tensor.cl"
#include "train/step.cl"

#define CALM_STEPS 500
#define SMALLEST_SCALE 0x1p-16f
#define LARGEST_SCALE 0x1p16f

// `y` has no offset, and no gaps between its pixels.
VECTOR_KERNEL void widen(global const stored *x, const Layout in, global float *y)
{
    const Site site = my_site(in, 4);
    if (site.picture < in.batch)
        store_floats(load(x, in, site.pixel, site.channel), y + 4 * get_global_id(0));
}

VECTOR_KERNEL void narrow(global const float *x, const int start, global stored *y,
                          const Layout out, global const Scaling *scaling)
{
    const Site site = my_site(out, 4);
    if (site.picture < out.batch)
        store(y, out, site.pixel, site.channel,
              scaling->scale * load_floats(x + start + 4 * get_global_id(0)));
}

kernel void find_overflow(global const float *gradients, const int count, global Scaling *scaling)
{
    const int item = get_global_id(0);
    if (item < count && !isfinite(gradients[item]))
        atomic_or(&scaling->overflowed, 1);
}

kernel void rescale(global Scaling *scaling)
{
    if (scaling->overflowed || ++scaling->calm_steps >= CALM_STEPS) {
        const float factor = scaling->overflowed ? 0.5f : 2.0f;
        scaling->scale = clamp(factor * scaling->scale, SMALLEST_SCALE, LARGEST_SCALE);
        scaling->calm_steps = scaling->overflowed = 0;
    }
}
