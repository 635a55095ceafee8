// Attention in registers, for CPUs and for devices without fast local memory. A work-item holds
// one query in each lane of its vectors, so the softmax never sums across lanes.
//
// TILE_KEYS  keys whose products stay in registers together

#include "ops/attention.cl"

VECTOR_KERNEL void attend_blocked(ATTENTION_ARGUMENTS)
{
    const int first_query = get_global_id(0) * WIDTH;
    if (first_query >= length)
        return;

    float query[KEY_WIDTH][WIDTH], sums[VALUE_WIDTH][WIDTH];
    for (int lane = 0; lane < WIDTH; lane++) {
        const int start = head_address(queries_in, KEY_WIDTH, length, first_query + lane);
        for (int c = 0; c < KEY_WIDTH; c++)
            query[c][lane] = scale * load_value(queries + start + c);
    }
    for (int c = 0; c < VALUE_WIDTH; c++)
        JOIN(vstore, WIDTH)((floatv)0.0f, 0, sums[c]);

    floatv largest = -FLT_MAX, total = 0.0f;
    for (int first_key = 0; first_key < length; first_key += TILE_KEYS) {
        global const stored *key[TILE_KEYS], *value[TILE_KEYS];
        floatv weights[TILE_KEYS];
        #pragma unroll
        for (int k = 0; k < TILE_KEYS; k++) {
            key[k] = keys + head_address(keys_in, KEY_WIDTH, length, first_key + k);
            weights[k] = 0.0f;
        }
        for (int c = 0; c < KEY_WIDTH; c++) {
            const floatv own = JOIN(vload, WIDTH)(0, query[c]);
            #pragma unroll
            for (int k = 0; k < TILE_KEYS; k++)
                weights[k] = mad(own, load_value(key[k] + c), weights[k]);
        }

        const floatv earlier = largest;
        #pragma unroll
        for (int k = 0; k < TILE_KEYS; k++)
            largest = max(largest, weights[k]);
        const floatv fade = exp(max(earlier - largest, -80.0f));
        total *= fade;
        #pragma unroll
        for (int k = 0; k < TILE_KEYS; k++) {
            // The floor keeps the weights from denormals, which are slow on some processors.
            weights[k] = first_key + k < length ? exp(max(weights[k] - largest, -60.0f)) : 0.0f;
            total += weights[k];
            value[k] = values + head_address(values_in, VALUE_WIDTH, length, first_key + k);
        }

        for (int c = 0; c < VALUE_WIDTH; c++) {
            floatv sum = fade * JOIN(vload, WIDTH)(0, sums[c]);
            #pragma unroll
            for (int k = 0; k < TILE_KEYS; k++)
                sum = mad(weights[k], load_value(value[k] + c), sum);
            JOIN(vstore, WIDTH)(sum, 0, sums[c]);
        }
    }

    for (int c = 0; c < VALUE_WIDTH; c++)
        JOIN(vstore, WIDTH)(JOIN(vload, WIDTH)(0, sums[c]) / total, 0, sums[c]);
    const bool is_last_head = get_global_id(1) == get_global_size(1) - 1;
    const int written = VALUE_WIDTH + (is_last_head ? padded_channels(out) - out.channels : 0);
    for (int lane = 0; lane < min(WIDTH, length - first_query); lane++) {
        const int start = head_address(out, VALUE_WIDTH, length, first_query + lane);
        for (int c = 0; c < written; c++)
            store_value(c < VALUE_WIDTH ? sums[c][lane] : 0.0f, y + start + c);
    }
}
