// Attention through local memory, for GPUs. A work-group takes a tile of queries. TEAM work-items
// share ITEM_QUERIES of them: first each takes every TEAM-th key of the tile, and then every
// TEAM-th vector of the values' channels. The weights change hands through local memory.
//
// TEAM, TEAMS   work-items in a team, and teams in a group
// ITEM_QUERIES  a team's queries, which share each load of a key or value
// ITEM_KEYS     keys of a tile for each work-item
//
// KEY_WIDTH and VALUE_WIDTH are multiples of 4.

#include "ops/attention.cl"

#define ITEMS (TEAM * TEAMS)
#define TILE_QUERIES (TEAMS * ITEM_QUERIES)
#define TILE_KEYS (TEAM * ITEM_KEYS)
#define KEY_QUADS (KEY_WIDTH / 4)
#define VALUE_QUADS (VALUE_WIDTH / 4)
#define ITEM_QUADS ((VALUE_QUADS + TEAM - 1) / TEAM)
#define KEY_PITCH (KEY_QUADS | 1)  // odd, so that neighbouring keys lie in different banks

// The whole group copies `rows` pixels, from `first` on.
INLINE void copy_tile(local float4 *tile, const int rows, const int quads, const int pitch,
                      global const stored *x, const Layout in, const int length, const int first)
{
    #pragma unroll
    for (int turn = 0; turn < (rows * quads + ITEMS - 1) / ITEMS; turn++) {
        const int place = turn * ITEMS + get_local_id(0), row = place / quads, quad = place % quads;
        if (row < rows)
            tile[row * pitch + quad] =
                load_quad(x + head_address(in, 4 * quads, length, first + row) + 4 * quad);
    }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void attend_tiled(ATTENTION_ARGUMENTS)
{
    local float4 query_tile[TILE_QUERIES * KEY_PITCH], key_tile[TILE_KEYS * KEY_PITCH];
    local float4 value_tile[TILE_KEYS * VALUE_QUADS];
    local float weights[TILE_QUERIES][TILE_KEYS + 4] __attribute__((aligned(16)));
    local float peaks[TILE_QUERIES][TEAM + 1];

    const int member = get_local_id(0) % TEAM, own = get_local_id(0) / TEAM * ITEM_QUERIES;
    const int first_query = my_group(ITEMS) * TILE_QUERIES;
    copy_tile(query_tile, TILE_QUERIES, KEY_QUADS, KEY_PITCH, queries, queries_in, length,
              first_query);

    float largest[ITEM_QUERIES], totals[ITEM_QUERIES];
    float4 sums[ITEM_QUERIES][ITEM_QUADS];
    #pragma unroll
    for (int q = 0; q < ITEM_QUERIES; q++) {
        largest[q] = -FLT_MAX;
        totals[q] = 0.0f;
        #pragma unroll
        for (int v = 0; v < ITEM_QUADS; v++)
            sums[q][v] = 0.0f;
    }

    for (int first_key = 0; first_key < length; first_key += TILE_KEYS) {
        copy_tile(key_tile, TILE_KEYS, KEY_QUADS, KEY_PITCH, keys, keys_in, length, first_key);
        copy_tile(value_tile, TILE_KEYS, VALUE_QUADS, VALUE_QUADS, values, values_in, length,
                  first_key);
        barrier(CLK_LOCAL_MEM_FENCE);

        float products[ITEM_QUERIES][ITEM_KEYS];
        #pragma unroll
        for (int q = 0; q < ITEM_QUERIES; q++) {
            float peak = largest[q];
            #pragma unroll
            for (int k = 0; k < ITEM_KEYS; k++) {
                float4 parts = 0.0f;
                #pragma unroll
                for (int c = 0; c < KEY_QUADS; c++)
                    parts = mad(query_tile[(own + q) * KEY_PITCH + c],
                                key_tile[(k * TEAM + member) * KEY_PITCH + c], parts);
                products[q][k] = scale * ((parts.x + parts.y) + (parts.z + parts.w));
                peak = max(peak, products[q][k]);
            }
            peaks[own + q][member] = peak;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        #pragma unroll
        for (int q = 0; q < ITEM_QUERIES; q++) {
            const float earlier = largest[q];
            #pragma unroll
            for (int other = 0; other < TEAM; other++)
                largest[q] = max(largest[q], peaks[own + q][other]);
            const float fade = exp(max(earlier - largest[q], -80.0f));
            totals[q] *= fade;
            #pragma unroll
            for (int v = 0; v < ITEM_QUADS; v++)
                sums[q][v] *= fade;
            #pragma unroll
            for (int k = 0; k < ITEM_KEYS; k++) {
                const int key = k * TEAM + member;
                const bool exists = first_key + key < length;
                weights[own + q][key] = exists ? exp(products[q][k] - largest[q]) : 0.0f;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        #pragma unroll 4
        for (int key = 0; key < TILE_KEYS; key += 4)
            #pragma unroll
            for (int q = 0; q < ITEM_QUERIES; q++) {
                const float4 four = *(local const float4 *)&weights[own + q][key];
                totals[q] += (four.x + four.y) + (four.z + four.w);
                #pragma unroll
                for (int v = 0; v < ITEM_QUADS; v++) {
                    local const float4 *column =
                        value_tile + key * VALUE_QUADS + min(v * TEAM + member, VALUE_QUADS - 1);
                    #pragma unroll
                    for (int k = 0; k < 4; k++)
                        sums[q][v] = mad(lane_of(four, k), column[k * VALUE_QUADS], sums[q][v]);
                }
            }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    #pragma unroll
    for (int q = 0; q < ITEM_QUERIES; q++)
        #pragma unroll
        for (int v = 0; v < ITEM_QUADS; v++) {
            const int query = first_query + own + q, quad = v * TEAM + member;
            if (query < length && quad < VALUE_QUADS)
                store_vector(sums[q][v] / totals[q],
                             y + head_address(out, VALUE_WIDTH, length, query) + 4 * quad);
        }
}
