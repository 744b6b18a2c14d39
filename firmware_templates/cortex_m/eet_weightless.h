/* Pools, add and subtract. */
#ifndef EET_WEIGHTLESS_H
#define EET_WEIGHTLESS_H

#include "eet_layer.h"

/* An average truncates towards zero. With rounding, ties go away from zero. */
EET_INLINE int8_t eet_pool_window(const eet_layer *layer, const int8_t *corner)
{
    const int32_t size = layer->pool_rows * layer->pool_columns, half = layer->rounding ? size / 2 : 0;
    int32_t sum = 0, largest = -128;
    for (int32_t row = 0; row < layer->pool_rows; row++)
        for (int32_t column = 0; column < layer->pool_columns; column++) {
            const int32_t value = corner[(row * layer->in_columns + column) * layer->in_channels];
            sum += value;
            largest = value > largest ? value : largest;
        }
    return (int8_t)(layer->average ? (sum + (sum < 0 ? -half : half)) / size : largest);
}

EET_INLINE eet_status eet_pool(const eet_layer *layer, uint8_t *arena)
{
    const int8_t *input = (const int8_t *)arena + layer->input;
    int8_t *output = (int8_t *)arena + layer->output;
    for (int32_t row = 0; row < layer->out_rows; row++)
        for (int32_t column = 0; column < layer->out_columns; column++) {
            const int8_t *corner = input + (row * layer->in_columns + column) * layer->stride * layer->in_channels;
            for (int32_t channel = 0; channel < layer->in_channels; channel++)
                *output++ = eet_pool_window(layer, corner + channel);
        }
    return EET_OK;
}

/* Left to right, clipped once at the end. With one operand it is a copy. */
EET_INLINE eet_status eet_combine(const eet_layer *layer, uint8_t *arena)
{
    int8_t *values = (int8_t *)arena;
    for (int32_t index = 0; index < layer->out_rows * layer->out_columns * layer->out_channels; index++) {
        int32_t rest = 0;
        for (int32_t operand = 1; operand < layer->operand_count; operand++)
            rest += values[layer->operands[operand] + (uint32_t)index];
        const int32_t first = values[layer->operands[0] + (uint32_t)index];
        const int32_t result = layer->subtract ? first - rest : first + rest;
        values[layer->output + (uint32_t)index] = (int8_t)eet_clamp(result, -128, 127);
    }
    return EET_OK;
}

#endif
