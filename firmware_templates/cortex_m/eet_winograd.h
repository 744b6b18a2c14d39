/* A 3x3 convolution by Winograd's F(2x2, 3x3): 16 multiplications for a tile of four pixels instead of 36.
 *
 * With the weights' transform doubled on each axis, all values are integers that fit 16 bits, and the result is
 * exactly four times the plain sum. A tile is also one window of a 2x2 max pool, which can then be taken on the sums.
 *
 * Tiles are transformed a batch at a time. The weights of two outputs then meet the whole batch, so they are read
 * from the cache and not from the flash. Scratch holds the batch, each tile's place, four padded rows if they are
 * needed, and two outputs' transformed weights if the flash holds them packed. */
#ifndef EET_WINOGRAD_H
#define EET_WINOGRAD_H

#include "eet_layer.h"
#include "eet_winograd_products.h"

#define EET_SHARED static __attribute__((noinline, noclone, unused))
/* Marks on a tile's place: the output ends inside this tile. */
#define EET_LACKS_ROW (1u << 31)
#define EET_LACKS_COLUMN (1u << 30)
/* Where eet_products wants each row and column of a transformed tile. */
#define EET_ROW_PLACE(row) ((row) == 0 ? 0 : (row) == 3 ? 4 : (row) == 1 ? 8 : 12)
#define EET_COLUMN_PLACE(column) ((column) == 1 ? 0 : (column) == 2 ? 1 : (column) == 0 ? 2 : 3)

EET_INLINE int32_t eet_tiles_across(const eet_layer *layer, int32_t pixels)
{
    return layer->pooled ? pixels : (pixels + 1) / 2;
}

/* Whether tiles reach beyond the input, and so are read from a padded copy. */
EET_INLINE int eet_needs_band(const eet_layer *layer)
{
    return layer->pad || 2 * eet_tiles_across(layer, layer->out_rows) + 2 > layer->in_rows ||
           2 * eet_tiles_across(layer, layer->out_columns) + 2 > layer->in_columns;
}

EET_INLINE int32_t eet_row_bytes(const eet_layer *layer)
{
    const int32_t band_columns = 2 * eet_tiles_across(layer, layer->out_columns) + 2;
    return (eet_needs_band(layer) ? band_columns : layer->in_columns) * layer->in_channels;
}

/* The four input rows of a row of tiles. The band's side margins are zeroed once, by the caller. */
EET_INLINE const uint8_t *eet_tile_rows(const eet_layer *layer, const uint8_t *input, int32_t tile_row, uint8_t *band)
{
    const int32_t in_bytes = layer->in_columns * layer->in_channels, margin = layer->pad * layer->in_channels;
    const int32_t bytes = in_bytes < eet_row_bytes(layer) - margin ? in_bytes : eet_row_bytes(layer) - margin;
    if (!eet_needs_band(layer))
        return input + 2 * tile_row * in_bytes;
    for (int32_t index = 0; index < 4; index++) {
        const int32_t row = 2 * tile_row + index - layer->pad;
        uint32_t *target = (uint32_t *)(band + index * eet_row_bytes(layer) + margin);
        if (row < 0 || row >= layer->in_rows) {
            memset(target, 0, (size_t)bytes);
            continue;
        }
        const uint32_t *source = (const uint32_t *)(input + row * in_bytes);
#pragma GCC unroll 8
        for (int32_t word = 0; word < bytes / 4; word++)
            target[word] = source[word];
    }
    return band;
}

EET_INLINE int eet_tile_at_rest(const eet_layer *layer, const uint8_t *tile)
{
    if (!layer->input_at_rest)
        return 0;
    for (int32_t row = 0; row < 4; row++, tile += eet_row_bytes(layer))
        for (int32_t byte = 0; byte < 4 * layer->in_channels; byte += 4)
            if (eet_load(tile + byte) != eet_load(layer->input_at_rest + byte % layer->in_channels))
                return 0;
    return 1;
}

typedef struct {
    uint32_t even, odd;
} eet_chunk; /* four channels as halfwords */

EET_INLINE eet_chunk eet_plus(eet_chunk a, eet_chunk b)
{
    return (eet_chunk){eet_add16(a.even, b.even), eet_add16(a.odd, b.odd)};
}

EET_INLINE eet_chunk eet_minus(eet_chunk a, eet_chunk b)
{
    return (eet_chunk){eet_sub16(a.even, b.even), eet_sub16(a.odd, b.odd)};
}

EET_INLINE eet_chunk eet_widen(uint32_t four)
{
    return (eet_chunk){eet_even_bytes(four), eet_odd_bytes(four)};
}

EET_INLINE void eet_put(uint32_t *target, eet_chunk chunk)
{
    target[0] = chunk.even;
    target[1] = chunk.odd;
}

/* One column of the input's transform: from d0 to d3, the rows are d0 - d2, d1 + d2, d2 - d1 and d3 - d1. */
EET_INLINE eet_chunk eet_mix_rows(const uint8_t *column, int32_t row_bytes, int row)
{
    const int other = row < 2 ? 2 : 1;
    const eet_chunk a = eet_widen(eet_load(column + row * row_bytes));
    const eet_chunk b = eet_widen(eet_load(column + other * row_bytes));
    return row == 1 ? eet_plus(a, b) : eet_minus(a, b);
}

/* One row of the transform of `count` neighbouring tiles, which share half their columns. A place of the batch has
 * as many words as the input has channels. */
EET_INLINE void eet_transform_row(const uint8_t *pixels, int32_t channels, int32_t row_bytes, int32_t count,
                                  uint32_t *target, int32_t step, int row)
{
    eet_chunk d0 = eet_mix_rows(pixels, row_bytes, row), d1 = eet_mix_rows(pixels + channels, row_bytes, row);
    target += EET_ROW_PLACE(row) * channels;
    do {
        pixels += 2 * channels;
        const eet_chunk d2 = eet_mix_rows(pixels, row_bytes, row);
        eet_put(target + EET_COLUMN_PLACE(0) * channels, eet_minus(d0, d2));
        eet_put(target + EET_COLUMN_PLACE(1) * channels, eet_plus(d1, d2));
        eet_put(target + EET_COLUMN_PLACE(2) * channels, eet_minus(d2, d1));
        const eet_chunk d3 = eet_mix_rows(pixels + channels, row_bytes, row);
        eet_put(target + EET_COLUMN_PLACE(3) * channels, eet_minus(d3, d1));
        d0 = d2;
        d1 = d3;
        /* In turn to the other tile of the pair, and to the next pair. */
        target += step;
        step = 16 * channels - step;
    } while (--count);
}

EET_INLINE void eet_transform_tiles(const uint8_t *pixels, int32_t channels, int32_t row_bytes, int32_t count,
                                    uint32_t *batch, int32_t slot)
{
    uint32_t *const target = batch + (slot >> 1) * 16 * channels + (slot & 1) * 2;
    const int32_t step = slot & 1 ? 16 * channels - 2 : 2;
#pragma GCC unroll 1
    for (int32_t channel = 0; channel < channels; channel += 4)
#pragma GCC unroll 4
        for (int row = 0; row < 4; row++)
            eet_transform_row(pixels + channel, channels, row_bytes, count, target + channel, step, row);
}

/* Where flash is short, all layers share one copy. */
EET_SHARED void eet_transform_any_tiles(const uint8_t *pixels, int32_t channels, int32_t row_bytes, int32_t count,
                                        uint32_t *batch, int32_t slot)
{
    eet_transform_tiles(pixels, channels, row_bytes, count, batch, slot);
}

/* From g0, g1 and g2: 2 g0, g0 + g1 + g2, g0 - g1 + g2 and 2 g2. */
EET_INLINE void eet_mix_weights(uint32_t g0, uint32_t g1, uint32_t g2, uint32_t mixed[4])
{
    const uint32_t outer = eet_add16(g0, g2);
    mixed[0] = eet_add16(g0, g0);
    mixed[1] = eet_add16(outer, g1);
    mixed[2] = eet_sub16(outer, g1);
    mixed[3] = eet_add16(g2, g2);
}

/* Unpack and transform the weights of two outputs. In the flash, a unit is one chunk of one output. Nine words, one
 * per tap, hold 8 / bits units. */
EET_SHARED void eet_unpack_weights(const uint32_t *packed, uint32_t first_unit, int32_t channels, int32_t bits,
                                   uint32_t *target)
{
    const uint32_t groups = 8 / (uint32_t)bits;
    for (uint32_t word = 0; word < (uint32_t)channels; word++) {
        const uint32_t unit = first_unit + word / 2, *taps = packed + unit / groups * 9;
        uint32_t columns[3][4], mixed[4];
#pragma GCC unroll 3
        for (int column = 0; column < 3; column++) {
            uint32_t g[3];
#pragma GCC unroll 3
            for (int row = 0; row < 3; row++)
                g[row] = eet_even_bytes(eet_weight_group(taps[3 * row + column], unit & (groups - 1), bits) >> word % 2 * 8);
            eet_mix_weights(g[0], g[1], g[2], columns[column]);
        }
#pragma GCC unroll 4
        for (int row = 0; row < 4; row++) {
            eet_mix_weights(columns[0][row], columns[1][row], columns[2][row], mixed);
#pragma GCC unroll 4
            for (int column = 0; column < 4; column++)
                (target + word)[(EET_ROW_PLACE(row) + EET_COLUMN_PLACE(column)) * channels] = mixed[column];
        }
    }
}

/* Whether this pixel of a tile is part of the output, and if so where. */
EET_INLINE int eet_tile_has(const eet_layer *layer, uint32_t place, int row, int column)
{
    if (layer->pooled)
        return !row && !column;
    return !(row && layer->out_rows % 2 && place & EET_LACKS_ROW) &&
           !(column && layer->out_columns % 2 && place & EET_LACKS_COLUMN);
}

EET_INLINE int8_t *eet_tile_pixel(const eet_layer *layer, int8_t *output, uint32_t place, int row, int column)
{
    if (!layer->pooled && (layer->out_rows % 2 || layer->out_columns % 2))
        place &= ~(EET_LACKS_ROW | EET_LACKS_COLUMN);
    return output + place + (row * layer->out_columns + column) * layer->out_channels;
}

EET_INLINE uint32_t eet_tile_place(const eet_layer *layer, int32_t row, int32_t column)
{
    if (layer->pooled)
        return (uint32_t)((row * layer->out_columns + column) * layer->out_channels);
    return (uint32_t)(2 * (row * layer->out_columns + column) * layer->out_channels) |
           (layer->out_rows % 2 && 2 * row + 1 == layer->out_rows ? EET_LACKS_ROW : 0) |
           (layer->out_columns % 2 && 2 * column + 1 == layer->out_columns ? EET_LACKS_COLUMN : 0);
}

EET_INLINE int32_t eet_larger(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

/* Two channels of one tile. */
EET_INLINE void eet_finish_tile(const eet_layer *layer, const int32_t *sums, const int32_t bias[2], int8_t *output,
                                uint32_t place)
{
#pragma GCC unroll 4
    for (int pixel = 0; pixel < 4; pixel++) {
        if (!eet_tile_has(layer, place, pixel % 2, pixel / 2))
            continue;
#pragma GCC unroll 2
        for (int channel = 0; channel < 2; channel++) {
            const int32_t *sum = sums + 4 * pixel + channel;
            const int32_t best = layer->pooled ? eet_larger(eet_larger(sum[0], sum[4]), eet_larger(sum[8], sum[12])) : *sum;
            eet_tile_pixel(layer, output, place, pixel % 2, pixel / 2)[channel] = eet_activate(layer, best + bias[channel]);
        }
    }
}

EET_INLINE void eet_finish_batch(const eet_layer *layer, eet_products *products, const uint32_t *batch,
                                 const uint32_t *places, int32_t count, uint32_t *unpacked, int8_t *output)
{
    const int32_t pair_words = 16 * layer->in_channels;
#pragma GCC unroll 1
    for (int32_t channel = 0; channel < layer->out_channels; channel += 2) {
        const int32_t bias[2] = {layer->bias[channel], layer->bias[channel + 1]};
        const uint32_t *weights = unpacked, *tiles = batch;
        if (layer->bits)
            eet_unpack_weights(layer->weights, (uint32_t)(channel * layer->in_channels / 4), layer->in_channels, layer->bits, unpacked);
        else
            weights = (const uint32_t *)layer->weights + channel / 2 * pair_words;
#pragma GCC unroll 1
        for (const uint32_t *place = places; place < places + count; place += 2, tiles += pair_words) {
            int32_t sums[16];
            products(tiles, weights, sums);
            /* In an odd batch the last tile has no partner. Its place is given twice, so its own values come last. */
            eet_finish_tile(layer, sums + 2, bias, output + channel, place[1]);
            eet_finish_tile(layer, sums, bias, output + channel, place[0]);
        }
    }
}

/* `bits` is 0 if the flash holds the weights transformed. */
EET_INLINE eet_status eet_winograd(const eet_layer *layer, uint8_t *arena, eet_products *products)
{
    const int32_t rows = eet_tiles_across(layer, layer->out_rows), columns = eet_tiles_across(layer, layer->out_columns);
    const int32_t tile_step = 2 * layer->in_channels;
    int8_t *const output = (int8_t *)arena + layer->output;
    uint32_t *const batch = (uint32_t *)(arena + layer->scratch);
    uint32_t *const places = batch + layer->batch * 8 * layer->in_channels, *const band = places + layer->batch;
    uint32_t *const unpacked = band + (eet_needs_band(layer) ? eet_row_bytes(layer) : 0);
    const uint8_t *pixels = NULL;
    int32_t row = 0, column = 0, count = 0;

    memset(band, 0, 4 * (size_t)(unpacked - band));
    while (row < rows) {
        if (!column)
            pixels = eet_tile_rows(layer, arena + layer->input, row, (uint8_t *)band);
        int32_t run = 0;
        for (; column + run < columns && count + run < layer->batch; run++) {
            if (eet_tile_at_rest(layer, pixels + (column + run) * tile_step))
                break;
            places[count + run] = eet_tile_place(layer, row, column + run);
        }
        if (run || !layer->input_at_rest) {
            const uint8_t *first = pixels + column * tile_step;
            if (layer->bits)
                eet_transform_any_tiles(first, layer->in_channels, eet_row_bytes(layer), run, batch, count);
            else
                eet_transform_tiles(first, layer->in_channels, eet_row_bytes(layer), run, batch, count);
            count += run;
            column += run;
        } else {
            const uint32_t place = eet_tile_place(layer, row, column++);
            for (int pixel = 0; pixel < 4; pixel++)
                if (eet_tile_has(layer, place, pixel % 2, pixel / 2))
                    memcpy(eet_tile_pixel(layer, output, place, pixel % 2, pixel / 2), layer->output_at_rest, (size_t)layer->out_channels);
        }
        if (column == columns) {
            column = 0;
            row++;
        }
        if (count == layer->batch || (count && row == rows)) {
            if (count % 2)
                places[count] = places[count - 1];
            eet_finish_batch(layer, products, batch, places, count, unpacked, output);
            count = 0;
        }
    }
    return EET_OK;
}

#endif
