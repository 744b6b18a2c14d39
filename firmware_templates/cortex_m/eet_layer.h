/* What a kernel is told about its layer. Tensors lie in the arena, ordered by row, column, then channel. */
#ifndef EET_LAYER_H
#define EET_LAYER_H

#include "eet_dsp.h"
#include "eet_internal.h"

typedef enum { EET_NO_ACTIVATION, EET_RELU, EET_ABS } eet_activation;

typedef struct {
    uint32_t input, output, scratch, scratch_bytes; /* offsets into the arena */
    int32_t in_rows, in_columns, in_channels;
    int32_t out_rows, out_columns, out_channels;

    /* Convolutions and linear layers. A linear layer is a 1x1 convolution of one pixel with many channels. */
    int32_t kernel, pad, bits, right_shift, wide;
    eet_activation activation;
    const void *weights;
    const int32_t *bias;
    const int32_t *multipliers, *shifts; /* CMSIS-NN */
    const int8_t *input_at_rest, *output_at_rest; /* one pixel of an empty frame, if the kernel is to skip those */
    int32_t reads_events;                         /* most of the input is zero */
    int32_t batch, pooled;                        /* Winograd */

    /* Pools */
    int32_t pool_rows, pool_columns, stride, average, rounding;

    /* Add, subtract, and the operations on vectors */
    const uint32_t *operands, *operand_values;
    int32_t operand_count, subtract, classes;
} eet_layer;

/* From a sum whose bias includes the rounding constant, to an activation. */
EET_INLINE int8_t eet_activate(const eet_layer *layer, int32_t sum)
{
    int32_t value = layer->right_shift >= 0 ? sum >> layer->right_shift
                                            : eet_clamp(sum, -128, 128) * (1 << -layer->right_shift);
    if (layer->activation == EET_ABS && value < 0)
        value = -value;
    return (int8_t)(layer->activation == EET_NO_ACTIVATION ? eet_clamp(value, -128, 127) : eet_clamp(value, 0, 127));
}

/* A word holds 8 / bits groups of four weights, one weight in each byte. This gives one group as four int8 values,
 * each 2^(8 - bits) times too large. The layer's bias and shift allow for that. */
EET_INLINE uint32_t eet_weight_group(uint32_t word, uint32_t group, int32_t bits)
{
    return word << group * (uint32_t)bits & (uint8_t)(0xFF00 >> bits) * 0x01010101u;
}

#endif
