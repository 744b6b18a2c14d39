/* Layers that CMSIS-NN runs.
 *
 * A right shift by s is passed as the multiplier 2^(31 - s) with a shift of 0. The usual normalised multiplier would
 * round twice. This form gives the same result with and without CMSIS_NN_USE_SINGLE_ROUNDING. */
#ifndef EET_CMSIS_H
#define EET_CMSIS_H

#include "eet_layer.h"

/* The copy that comes with the tracker has its prefix, so that it clashes with no other in the program. */
#ifdef EET_OWN_CMSIS_NN
#include "arm_nnfunctions.h"
#define EET_ARM(function) arm_##function
#else
#include "cmsis-nn/eet_arm_nnfunctions.h"
#define EET_ARM(function) eet_arm_##function
#endif

/* CMSIS-NN has no Abs, so that is a pass of its own. */
EET_INLINE eet_status eet_cmsis_finish(const eet_layer *layer, uint8_t *arena, arm_cmsis_nn_status status)
{
    int8_t *output = (int8_t *)arena + layer->output;
    if (layer->activation == EET_ABS)
        for (int32_t index = 0; index < layer->out_rows * layer->out_columns * layer->out_channels; index++)
            output[index] = (int8_t)eet_clamp(output[index] < 0 ? -output[index] : output[index], 0, 127);
    return status == ARM_CMSIS_NN_SUCCESS ? EET_OK : EET_FAILED;
}

EET_INLINE cmsis_nn_activation eet_cmsis_range(const eet_layer *layer)
{
    return (cmsis_nn_activation){.min = layer->activation == EET_RELU ? 0 : -128, .max = 127};
}

EET_INLINE eet_status eet_cmsis_convolve(const eet_layer *layer, uint8_t *arena)
{
    const cmsis_nn_context context = {arena + layer->scratch, (int32_t)layer->scratch_bytes};
    const cmsis_nn_conv_params parameters = {
        .stride = {1, 1}, .padding = {layer->pad, layer->pad},
        .dilation = {1, 1}, .activation = eet_cmsis_range(layer)};
    const cmsis_nn_per_channel_quant_params scales = {(int32_t *)layer->multipliers, (int32_t *)layer->shifts};
    const cmsis_nn_dims in = {1, layer->in_rows, layer->in_columns, layer->in_channels};
    const cmsis_nn_dims out = {1, layer->out_rows, layer->out_columns, layer->out_channels};
    const cmsis_nn_dims filter = {layer->out_channels, layer->kernel, layer->kernel, layer->in_channels};
    const cmsis_nn_dims bias = {1, 1, 1, layer->out_channels};

    /* Another version of the library might want more than was planned. */
    if (EET_ARM(convolve_wrapper_s8_get_buffer_size)(&parameters, &in, &filter, &out) > context.size)
        return EET_FAILED;
    const arm_cmsis_nn_status status =
        EET_ARM(convolve_wrapper_s8)(&context, &parameters, &scales, &in, (int8_t *)arena + layer->input, &filter,
                                     layer->weights, &bias, layer->bias, &out, (int8_t *)arena + layer->output);
    return eet_cmsis_finish(layer, arena, status);
}

EET_INLINE eet_status eet_cmsis_linear(const eet_layer *layer, uint8_t *arena)
{
    const cmsis_nn_context context = {NULL, 0};
    const cmsis_nn_fc_params parameters = {.activation = eet_cmsis_range(layer)};
    const cmsis_nn_per_tensor_quant_params scale = {layer->multipliers[0], layer->shifts[0]};
    const cmsis_nn_dims in = {1, 1, 1, layer->in_channels}, out = {1, 1, 1, layer->out_channels};
    const cmsis_nn_dims filter = {layer->in_channels, 1, 1, layer->out_channels};

    const arm_cmsis_nn_status status =
        EET_ARM(fully_connected_s8)(&context, &parameters, &scale, &in, (int8_t *)arena + layer->input, &filter,
                                    layer->weights, &out, layer->bias, &out, (int8_t *)arena + layer->output);
    return eet_cmsis_finish(layer, arena, status);
}

EET_INLINE eet_status eet_cmsis_max_pool(const eet_layer *layer, uint8_t *arena)
{
    const cmsis_nn_context context = {NULL, 0};
    const cmsis_nn_pool_params parameters = {.stride = {layer->stride, layer->stride}, .activation = {-128, 127}};
    const cmsis_nn_dims in = {1, layer->in_rows, layer->in_columns, layer->in_channels};
    const cmsis_nn_dims out = {1, layer->out_rows, layer->out_columns, layer->out_channels};
    const cmsis_nn_dims window = {1, layer->pool_rows, layer->pool_columns, 1};

    const arm_cmsis_nn_status status = EET_ARM(max_pool_s8)(&context, &parameters, &in, (int8_t *)arena + layer->input,
                                                            &window, &out, (int8_t *)arena + layer->output);
    return eet_cmsis_finish(layer, arena, status);
}

#endif
