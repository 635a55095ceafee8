// Batch norm's statistics, gathered in a convolution's epilogue: that spares a pass over the map.
//
// moments   channel_sums.cl's parts: [part][the sums, the sums of squares][padded filter]
// MEASURES  1 to gather them; otherwise `moments` is a null pointer
//
// The squares are about zero. Where that loses the variance, finish_statistics measures again.

typedef struct {
    floatv sum, squares;
} Moments;

INLINE Moments no_moments(void)
{
    const Moments moments = {(floatv)0.0f, (floatv)0.0f};
    return moments;
}

INLINE void measure(Moments *moments, const floatv value)
{
    moments->sum += value;
    moments->squares = mad(value, value, moments->squares);
}

INLINE void store_moments(global float *moments, const Layout out, const int part,
                          const int filter, const Moments mine)
{
    moments += 2 * part * padded_channels(out) + filter;
    store_floats(mine.sum, moments);
    store_floats(mine.squares, moments + padded_channels(out));
}

// In the tiled families a part is a row of tiles. Each item's `count` moments go into a table with
// a column for each vector of the tile's filters, and then one item adds up each column.
typedef struct {
    int rows, columns;
    int row, column, column_step, count;  // this item's places
} Table;

INLINE Moments column_moments(local floatv *memory, const Table table, const Moments *mine)
{
    local Moments *cells = (local Moments *)memory;
    barrier(CLK_LOCAL_MEM_FENCE);  // the memory held the tiles until now
    for (int n = 0; n < table.count; n++)
        cells[table.row * table.columns + table.column + n * table.column_step] = mine[n];
    barrier(CLK_LOCAL_MEM_FENCE);

    const int column = get_local_id(0);
    Moments all = no_moments();
    #pragma unroll 4
    for (int row = 0; column < table.columns && row < table.rows; row++) {
        all.sum += cells[row * table.columns + column].sum;
        all.squares += cells[row * table.columns + column].squares;
    }
    return all;
}
