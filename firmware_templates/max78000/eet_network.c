/* The tracker's network on the accelerator. The arena holds only the input and, after it, the output. */
#include "cnn_data.h"
#include "eet_internal.h"

#define INPUT_WORDS ((EET_INPUT_VALUES + 3) / 4)

eet_status eet_start(void)
{
    const int ready = cnn_enable(CNN_CLOCK_PERIPHERAL, CNN_CLOCK_UNDIVIDED) && cnn_init() && cnn_load_weights() &&
                      cnn_load_bias() && cnn_configure();
    return ready ? EET_OK : EET_FAILED;
}

int8_t *eet_input(eet_arena *arena)
{
    return (int8_t *)arena->words;
}

const eet_output_value *eet_output(const eet_arena *arena)
{
    return (const eet_output_value *)(arena->words + INPUT_WORDS);
}

static int infer(eet_arena *arena)
{
    return cnn_load_input(eet_input(arena)) && cnn_start() && cnn_wait();
}

eet_status eet_run(eet_arena *arena)
{
    return infer(arena) && cnn_unload(arena->words + INPUT_WORDS) ? EET_OK : EET_FAILED;
}

/* The accelerator cannot start in the middle, so each step runs the network again, up to that layer. */
eet_status eet_step(eet_arena *arena, unsigned step)
{
    cnn_set_last_layer(step);
    const int done = infer(arena);
    cnn_set_last_layer(EET_STEPS - 1);
    return done ? EET_OK : EET_FAILED;
}

int32_t eet_peek(const eet_arena *arena, unsigned step, uint32_t index)
{
    const cnn_tensor *tensor = &cnn_layer_tensors[step];
    (void)arena;
    return cnn_read_value(tensor, index / tensor->channels, index % tensor->channels);
}
