/* Runs the network: first the accelerator's layers, if there is one, and then the CPU's steps. */
#include <string.h>

#include "eet_internal.h"

#if !EET_ACCELERATOR_LAYERS
eet_status eet_start(void)
{
    return EET_OK;
}
#endif

void eet_reset(eet_state *state)
{
    memset(state->memory, 0, sizeof state->memory);
}

int8_t *eet_input(eet_arena *arena)
{
    return (int8_t *)arena->words;
}

const eet_output_value *eet_output(const eet_arena *arena)
{
    return (const eet_output_value *)(arena->words + EET_OUTPUT_AT / 4);
}

static void recall(const int8_t *memory, eet_arena *arena)
{
    for (const eet_memory_part *part = eet_memory_parts; part->values; memory += part++->values)
        memcpy((int8_t *)arena + part->read_at, memory, part->values);
}

static void remember(int8_t *memory, const eet_arena *arena)
{
    for (const eet_memory_part *part = eet_memory_parts; part->values; memory += part++->values)
        memcpy(memory, (const int8_t *)arena + part->made_at, part->values);
}

eet_status eet_compute(eet_state *state, eet_arena *arena)
{
    recall(state->memory, arena);
    for (const eet_cpu_step *step = eet_cpu_steps; step->run; step++)
        if (step->run((uint8_t *)arena) != EET_OK)
            return EET_FAILED;
    remember(state->memory, arena);
    return EET_OK;
}

eet_status eet_run(eet_state *state, eet_arena *arena)
{
    if (eet_accelerator_claim(state) != EET_OK)
        return EET_BUSY;
    eet_accelerator_launch(state, arena);
    while (eet_accelerator_collect(arena) != EET_OK)
        eet_accelerator_sleep();
    return eet_compute(state, arena);
}

eet_status eet_step(const eet_state *state, eet_arena *arena, unsigned step)
{
#if EET_ACCELERATOR_LAYERS
    if (step < EET_ACCELERATOR_LAYERS)
        return eet_accelerator_step(arena, step);
#endif
    if (step == EET_ACCELERATOR_LAYERS)
        recall(state->memory, arena);
    return eet_cpu_steps[step - EET_ACCELERATOR_LAYERS].run((uint8_t *)arena);
}

int32_t eet_peek(const eet_arena *arena, unsigned step, uint32_t index)
{
#if EET_ACCELERATOR_LAYERS
    if (step < EET_ACCELERATOR_LAYERS)
        return eet_accelerator_peek(step, index);
#endif
    const eet_cpu_step *made = &eet_cpu_steps[step - EET_ACCELERATOR_LAYERS];
    return made->wide ? (int32_t)arena->words[made->output / 4 + index] : ((const int8_t *)arena)[made->output + index];
}
