// [dropout] while training. The choice is a hash of the value's place, so nothing is stored: the
// backward pass is this kernel again, on the gradient.

#include "common/tensor.cl"
#include "train/step.cl"
#include "train/hash.cl"

kernel void dropout(global const stored *x, const Layout in, global stored *y, const Layout out,
                    global const Step *step, const int layer, const float probability)
{
    const Site site = my_site(out, 1);
    if (site.picture >= out.batch)
        return;
    const uint bits = mixed(mixed((uint)get_global_id(0)) ^ mixed(step->seed + layer));
    const bool is_kept = (bits >> 8) * 0x1p-24f >= probability;
    const float value = load_value(x + address(in, site.pixel, site.channel));
    store_value(is_kept ? value / (1.0f - probability) : 0.0f,
                y + address(out, site.pixel, site.channel));
}
