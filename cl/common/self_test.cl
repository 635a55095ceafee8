// The kernel that a device must get right before it is chosen.

kernel void square_plus(global float *values, const float term)
{
    const int i = get_global_id(0);
    values[i] = mad(values[i], values[i], term);
}
