/* From events to the network's input. Each cell has one saturating byte for OFF events and one for ON. */
#include "eet_dsp.h"
#include "eet_internal.h"

/* With this many fraction bits, a multiplication equals the exact division for every ROI up to 2048 pixels. */
#define SCALE_BITS 22
#define MAX_ROI_SIDE 2048
#define FOLD EET_FRAME_FOLD
#define CELLS (EET_FRAME_WIDTH * EET_FRAME_HEIGHT)
#define IN_EVERY_BYTE 0x01010101u

eet_status eet_init(eet_state *state, const eet_roi *roi)
{
    if (roi->width < 1 || roi->width > MAX_ROI_SIDE || roi->height < 1 || roi->height > MAX_ROI_SIDE)
        return EET_BAD_ARGUMENT;
    state->roi = *roi;
    state->column_scale = ((uint32_t)EET_FRAME_WIDTH << SCALE_BITS) / roi->width + 1;
    state->row_scale = ((uint32_t)EET_FRAME_HEIGHT << SCALE_BITS) / roi->height + 1;
    memset(state->counts, 0, sizeof state->counts);
    return EET_OK;
}

void eet_add_events(eet_state *state, const eet_event *events, size_t count)
{
    const eet_roi roi = state->roi;
    const uint32_t column_scale = state->column_scale, row_scale = state->row_scale;
    uint8_t *const counts = (uint8_t *)state->counts;

    for (; count; count--, events++) {
        /* Left of the ROI or above it, these wrap around to large numbers. */
        const uint32_t x = (uint32_t)events->x - roi.x, y = (uint32_t)events->y - roi.y;
        if (y >= roi.height || x >= roi.width)
            continue;
        const uint32_t column = x * column_scale >> SCALE_BITS, row = y * row_scale >> SCALE_BITS;
        const uint32_t block = row / FOLD * (EET_FRAME_WIDTH / FOLD) + column / FOLD;
        const uint32_t cell = (block * FOLD + row % FOLD) * FOLD + column % FOLD;
        uint8_t *const counter = &counts[2 * cell + (events->polarity != 0)];
        if (*counter < EET_FRAME_MAX_COUNT)
            ++*counter;
    }
}

#if EET_FRAME_SIGNED

EET_INLINE uint32_t signed_value(uint32_t counters)
{
    return (uint8_t)eet_clamp(((uint8_t)(counters >> 8) - (uint8_t)counters) * EET_FRAME_GAIN, -128, 127);
}

/* Two cells at a time. Most are empty. */
void eet_take_frame(eet_state *state, int8_t *frame)
{
#pragma GCC unroll 4
    for (uint32_t index = 0; index < (CELLS + 1) / 2; index++) {
        const uint32_t four = state->counts[index];
        uint16_t values = 0;
        if (four) {
            values = (uint16_t)(signed_value(four) | signed_value(four >> 16) << 8);
            state->counts[index] = 0;
        }
        memcpy(frame + 2 * index, &values, sizeof values);
    }
}

#else

/* Four counters at a time. Each is first limited, so that the gain cannot carry into its neighbour. */
void eet_take_frame(eet_state *state, int8_t *frame)
{
    for (uint32_t index = 0; index < (CELLS + 1) / 2; index++) {
        uint32_t four = state->counts[index];
        four = (four - eet_excess8(four, (127 / EET_FRAME_GAIN + 1) * IN_EVERY_BYTE)) * EET_FRAME_GAIN;
        eet_store(frame + 4 * index, four - eet_excess8(four, 127 * IN_EVERY_BYTE));
        state->counts[index] = 0;
    }
}

#endif

eet_status eet_locate(eet_state *state, eet_arena *arena, eet_position *position)
{
    eet_take_frame(state, eet_input(arena));
    const eet_status status = eet_run(arena);
    if (status == EET_OK)
        eet_decode(eet_output(arena), &state->roi, position);
    return status;
}
