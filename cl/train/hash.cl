// Random bits that need no state: a hash of a seed and a place.

INLINE uint mixed(uint bits)
{
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    return bits ^ bits >> 16;
}
