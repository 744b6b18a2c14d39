/* The side of a stream at which results leave: it takes each window that has ended through the network. */
#include <string.h>

#include "eet_internal.h"

/* The next window is one of the empty ones after the last that was taken, or else the oldest. With enough events it
 * becomes the network's input. */
static void take_window(eet_state *state, int enough, int8_t *frame)
{
    struct eet_window *window = &state->windows[state->oldest];
    if (state->empty_left) {
        state->empty_left--;
        state->polled_until += state->window_us;
        if (enough)
            memset(frame, 0, EET_INPUT_VALUES);
        return;
    }
    if (enough)
        eet_take_frame(window->counts, frame);
    else
        memset(window->counts, 0, sizeof window->counts);
    state->polled_until = window->end;
    state->empty_left = window->empty_after;
    state->oldest ^= 1;
    __atomic_store_n(&window->ended, 0, __ATOMIC_RELEASE);
}

static eet_status conclude(eet_state *state, eet_arena *arena, eet_result *result)
{
    if (eet_accelerator_collect(arena) != EET_OK)
        return EET_BUSY;
    state->running = 0;
    if (eet_compute(state, arena) != EET_OK)
        return EET_FAILED;
    eet_decode(eet_output(arena), &state->roi, result);
    result->t_us = state->polled_until;
    result->status = result->has_position ? EET_FRESH : EET_NOT_VISIBLE;
    if (result->has_position)
        state->last = *result;
    return EET_OK;
}

eet_status eet_poll(eet_state *state, eet_arena *arena, eet_result *result)
{
    const struct eet_window *window = &state->windows[state->oldest];
    if (state->running)
        return conclude(state, arena, result);
    if (!state->empty_left && !__atomic_load_n(&window->ended, __ATOMIC_ACQUIRE))
        return EET_IDLE;

    const int enough = state->empty_left ? !state->wanted_events : window->enough;
    if (enough && eet_accelerator_claim(state) != EET_OK)
        return EET_BUSY;
    take_window(state, enough, eet_input(arena));
    if (!enough) {
        *result = state->last;
        result->t_us = state->polled_until;
        result->status = EET_HELD;
        return EET_OK;
    }
    eet_accelerator_launch(state, arena);
    state->running = 1;
    return conclude(state, arena, result);
}

eet_status eet_await(eet_state *state, eet_arena *arena, eet_result *result)
{
    eet_status status;
    while ((status = eet_poll(state, arena, result)) == EET_BUSY && state->running)
        eet_accelerator_sleep();
    return status;
}
