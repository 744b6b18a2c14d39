/* The side of a stream at which events arrive: it counts them into the open window, and ends windows by the rule.
 *
 * There are two windows, so that one can fill while eet_poll takes the other. Each cell of a window has a saturating
 * byte for OFF events and one for ON. */
#include "eet_dsp.h"
#include "eet_internal.h"

/* With this many fraction bits, a multiplication equals the exact division for every ROI up to 2048 pixels. */
#define SCALE_BITS 22
#define MAX_ROI_SIDE 2048
#define MAX_ROI_CORNER 8191
#define HOT_SLOTS ((uint32_t)sizeof ((eet_state *)0)->hot_table)

EET_INLINE uint32_t pair(uint32_t x, uint32_t y)
{
    return x | y << 16;
}

/* Hot pixels are found through a hash table of their numbers from 1. It is mostly empty, so one look usually does. */
EET_INLINE uint32_t first_slot(uint32_t pixel)
{
    return (pixel ^ pixel >> 11) % HOT_SLOTS;
}

/* The slot that holds a pixel, or else the empty one where it would go. */
EET_INLINE uint32_t hot_slot(const eet_state *state, uint32_t pixel)
{
    uint32_t slot = first_slot(pixel);
    while (state->hot_table[slot] && state->hot_pixels[state->hot_table[slot] - 1] != pixel)
        slot = (slot + 37) % HOT_SLOTS;
    return slot;
}

static int is_sound(const eet_settings *settings)
{
    const eet_roi roi = settings->roi;
    return roi.width && roi.width <= MAX_ROI_SIDE && roi.height && roi.height <= MAX_ROI_SIDE &&
           roi.x <= MAX_ROI_CORNER && roi.y <= MAX_ROI_CORNER && settings->hot_pixel_count <= EET_MAX_HOT_PIXELS &&
           (settings->hot_pixels || !settings->hot_pixel_count) &&
           (settings->window_us | settings->min_events | settings->window_events) <= INT32_MAX &&
           (settings->window_events ? !settings->window_us && !settings->min_events
                                    : settings->window_us || !settings->min_events);
}

eet_status eet_init(eet_state *state, const eet_settings *settings)
{
    if (!is_sound(settings))
        return EET_BAD_ARGUMENT;
    const int own_rule = settings->window_us || settings->window_events;
    memset(state, 0, sizeof *state);
    state->roi = settings->roi;
    state->column_scale = ((uint32_t)EET_FRAME_WIDTH << SCALE_BITS) / settings->roi.width + 1;
    state->row_scale = ((uint32_t)EET_FRAME_HEIGHT << SCALE_BITS) / settings->roi.height + 1;
    state->window_us = own_rule ? settings->window_us : EET_WINDOW_US;
    state->wanted_events =
        own_rule ? settings->min_events + settings->window_events : EET_MIN_EVENTS + EET_WINDOW_EVENTS;
    state->missing_events = state->wanted_events;
    for (size_t index = 0; index < settings->hot_pixel_count; index++) {
        const eet_pixel hot = settings->hot_pixels[index];
        state->hot_pixels[index] = eet_wrapping_sub16(pair(hot.x, hot.y), pair(state->roi.x, state->roi.y));
        state->hot_table[hot_slot(state, state->hot_pixels[index])] = (uint8_t)(index + 1);
    }
    return EET_OK;
}

/* Times are compared on a clock that wraps. GCC takes an instruction or two more for each of these. */
#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__)

EET_INLINE void load(const eet_event *event, uint32_t *t_us, uint32_t *place)
{
    __asm__("ldrd %0, %1, [%2]" : "=r"(*t_us), "=r"(*place) : "r"(event), "m"(*event));
}

EET_INLINE int is_before(uint32_t t_us, uint32_t clock)
{
    __asm__ goto("cmp %0, %1\n bpl %l2" : : "r"(t_us), "r"(clock) : "cc" : not_before);
    return 1;
not_before:
    return 0;
}

EET_INLINE uint32_t later(uint32_t clock, uint32_t t_us)
{
    uint32_t ahead;
    __asm__("usat %0, #31, %1" : "=r"(ahead) : "r"(t_us - clock));
    return clock + ahead;
}

#else

EET_INLINE void load(const eet_event *event, uint32_t *t_us, uint32_t *place)
{
    *t_us = event->t_us;
    *place = pair(event->x, event->y);
}

EET_INLINE int is_before(uint32_t t_us, uint32_t clock) { return (int32_t)(t_us - clock) < 0; }
EET_INLINE uint32_t later(uint32_t clock, uint32_t t_us) { return is_before(t_us, clock) ? clock : t_us; }

#endif

/* Counts events until `stop`, or, if the windows are `timed`, until one lies beyond the open window. The clock is that
 * window's end, or for counted windows the latest time seen. Returns the first event that was not taken. */
EET_INLINE const eet_event *count_events(eet_state *state, const eet_event *event, const eet_event *stop, int timed)
{
    const uint32_t corner = pair(state->roi.x, state->roi.y);
    const uint32_t last = pair(state->roi.width - 1u, state->roi.height - 1u);
    const uint32_t column_scale = state->column_scale, row_scale = state->row_scale;
    const eet_event *const first = event;
    uint8_t *counts = (uint8_t *)state->windows[state->open].counts;
    uint32_t clock = state->clock;
    size_t left_out = 0;

    __asm__("" : "+r"(counts)); /* or GCC adds the counters' offset in the state again for every event */
    do {
        uint32_t t_us, place;
        load(event, &t_us, &place);
        if (!timed)
            clock = later(clock, t_us);
        else if (EET_RARELY(!is_before(t_us, clock)))
            break;
        /* Left of the ROI or above it, a half wraps around to a large number. */
        const uint32_t pixel = eet_wrapping_sub16(place, corner);
        const uint32_t outside = eet_excess16(pixel, last);
        if (EET_RARELY(outside | state->hot_table[first_slot(pixel)]) &&
            (outside || state->hot_table[hot_slot(state, pixel)])) {
            left_out++;
            continue;
        }
        const uint32_t column = eet_scale_low(column_scale, pixel) >> (SCALE_BITS - 16);
        const uint32_t row = eet_scale_high(row_scale, pixel) >> (SCALE_BITS - 16);
        uint8_t *const counter = counts + 2 * EET_FRAME_WIDTH * row + 2 * column + eet_at_most_one(event->polarity);
        const uint32_t count = *counter + 1u;
        *counter = (uint8_t)(EET_FRAME_BINARY ? 1 : count - (count >> 8));
    } while (++event != stop);

    const size_t inside = (size_t)(event - first) - left_out;
    state->missing_events -= inside < state->missing_events ? (uint32_t)inside : state->missing_events;
    state->clock = clock;
    return event;
}

static int has_open_window(const eet_state *state)
{
    return !__atomic_load_n(&state->windows[state->open].ended, __ATOMIC_ACQUIRE);
}

static void end_window(eet_state *state, uint32_t empty_after)
{
    struct eet_window *window = &state->windows[state->open];
    window->end = state->clock;
    window->empty_after = empty_after;
    window->enough = !state->missing_events;
    __atomic_store_n(&window->ended, 1, __ATOMIC_RELEASE);
    state->open ^= 1;
    state->missing_events = state->wanted_events;
}

/* Each kind of window has a function of its own, so that its loop gets all the registers. */
__attribute__((noinline)) static const eet_event *fill_timed(eet_state *state, const eet_event *event,
                                                             const eet_event *stop)
{
    event = count_events(state, event, stop, 1);
    if (event != stop) {
        const uint32_t empty = (event->t_us - state->clock) / state->window_us;
        end_window(state, empty);
        state->clock += (empty + 1) * state->window_us;
    }
    return event;
}

__attribute__((noinline)) static const eet_event *fill_counted(eet_state *state, const eet_event *event,
                                                               const eet_event *stop)
{
    const int could_fill = (size_t)(stop - event) > state->missing_events;
    event = count_events(state, event, could_fill ? event + state->missing_events : stop, 0);
    if (!state->missing_events)
        end_window(state, 0);
    return event;
}

size_t eet_feed(eet_state *state, const eet_event *events, size_t count)
{
    size_t taken = 0;
    /* A camera's interrupt may come before eet_init, while a static state is still zero. */
    if (!state->roi.width)
        return count;
    while (taken < count && has_open_window(state)) {
        if (!state->started)
            state->clock = events->t_us + state->window_us;
        state->started = 1;
        const eet_event *next = (state->window_us ? fill_timed : fill_counted)(state, events + taken, events + count);
        taken = (size_t)(next - events);
    }
    return taken;
}

eet_status eet_advance(eet_state *state, uint32_t t_us)
{
    const eet_event off_the_sensor = {t_us, UINT16_MAX, UINT16_MAX, 0};
    return eet_feed(state, &off_the_sensor, 1) ? EET_OK : EET_BUSY;
}

eet_status eet_finish(eet_state *state)
{
    if (!has_open_window(state))
        return EET_BUSY;
    if (state->window_us ? state->started : state->missing_events < state->wanted_events)
        end_window(state, 0);
    state->started = 0;
    return EET_OK;
}
