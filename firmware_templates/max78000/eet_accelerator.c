/* The network's first layers on the accelerator, which several states and several trackers can take turns on. */
#include "cnn_data.h"
#include "eet_internal.h"

/* Between inferences, the last word of the first data memory says whose weights are loaded. */
#define LOADED_MODEL (*(volatile uint32_t *)0x50407FFC)

/* Whose inference has been launched and not yet collected. */
static const eet_state *user;

eet_status eet_start(void)
{
    user = NULL;
    if (!(cnn_enable(CNN_CLOCK_PERIPHERAL, CNN_CLOCK_UNDIVIDED) && cnn_init() && cnn_load_weights() &&
          cnn_load_bias() && cnn_configure()))
        return EET_FAILED;
    LOADED_MODEL = EET_ACCELERATOR_SIGNATURE;
    return EET_OK;
}

eet_status eet_accelerator_claim(const eet_state *state)
{
    /* The state was begun anew while its inference ran. */
    if (user == state && cnn_is_done())
        user = NULL;
    if (user || cnn_is_running())
        return EET_BUSY;
    return LOADED_MODEL == EET_ACCELERATOR_SIGNATURE ? EET_OK : eet_start();
}

void eet_accelerator_launch(const eet_state *state, eet_arena *arena)
{
    user = state;
    cnn_load_input(eet_input(arena));
    cnn_start();
}

void eet_accelerator_sleep(void)
{
#if CNN_USES_INTERRUPT
    cnn_wait();
#endif
}

static void hand_over(eet_arena *arena)
{
    for (const cnn_handover *each = cnn_handovers; each->tensor; each++)
        cnn_read_tensor(each->tensor, arena->words + each->offset / 4);
}

eet_status eet_accelerator_collect(eet_arena *arena)
{
    if (!cnn_is_done())
        return EET_BUSY;
    hand_over(arena);
    LOADED_MODEL = EET_ACCELERATOR_SIGNATURE;
    user = NULL;
    return EET_OK;
}

/* The accelerator cannot start in the middle, so each step runs the network again, up to that layer. */
eet_status eet_accelerator_step(eet_arena *arena, unsigned layer)
{
    cnn_set_last_layer(layer);
    eet_accelerator_launch(NULL, arena);
    while (!cnn_is_done())
        eet_accelerator_sleep();
    cnn_set_last_layer(EET_ACCELERATOR_LAYERS - 1);
    if (layer == EET_ACCELERATOR_LAYERS - 1)
        hand_over(arena);
    return EET_OK;
}

int32_t eet_accelerator_peek(unsigned layer, uint32_t index)
{
    const cnn_tensor *tensor = &cnn_layer_tensors[layer];
    return cnn_read_value(tensor, index / tensor->channels, index % tensor->channels);
}
