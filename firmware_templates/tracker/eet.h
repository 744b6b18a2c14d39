/* A pupil tracker for an event camera.
 *
 *     static eet_state state;
 *     static eet_arena arena;
 *     eet_start();
 *     eet_init(&state, &(eet_roi){100, 80, 157, 90});
 *     for (;;) {
 *         eet_add_events(&state, events, count);    as often as needed during a window
 *         eet_locate(&state, &arena, &position);    at its end
 *     }
 *
 * Nothing here uses the heap, floating point or buffered events. */
#ifndef EET_H
#define EET_H

#include <stddef.h>
#include <stdint.h>

#include "eet_config.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    EET_OK = 0,
    EET_BAD_ARGUMENT,
    EET_FAILED,      /* a kernel or the accelerator refused its work */
    EET_WRONG_ANSWER /* from the self test */
} eet_status;

/* Working memory. It holds nothing between calls, so other code may borrow it. */
typedef struct {
    uint32_t words[EET_ARENA_BYTES / 4];
} eet_arena;

/* Call once, before anything else. With an accelerator, this powers it and loads the weights. */
eet_status eet_start(void);

/* The network alone. Fill the input, run, and read the output. Both are ordered by row, column, then channel. */
int8_t *eet_input(eet_arena *arena);
eet_status eet_run(eet_arena *arena);
const eet_output_value *eet_output(const eet_arena *arena);

#if EET_TRACKER

/* The part of the sensor to look at. Each side is 1 to 2048 pixels. */
typedef struct {
    uint16_t x, y, width, height;
} eet_roi;

typedef struct {
    uint16_t x, y;    /* column and row */
    uint8_t polarity; /* 0 is OFF, anything else ON */
} eet_event;

typedef struct {
    int32_t x, y;       /* the pupil's centre in 1/256 sensor pixels; 0 if it is not visible */
    uint8_t visible;    /* 0 or 1 */
    uint8_t confidence; /* 0 to 255; always 255 from a regression head */
} eet_position;

/* One eye's window in the making. Its fields are private. */
typedef struct {
    eet_roi roi;
    uint32_t column_scale, row_scale;
    uint32_t counts[(EET_FRAME_WIDTH * EET_FRAME_HEIGHT + 1) / 2];
} eet_state;

/* Set the ROI and begin an empty window. */
eet_status eet_init(eet_state *state, const eet_roi *roi);

/* Add events to the window, in any order. Those outside the ROI are ignored. */
void eet_add_events(eet_state *state, const eet_event *events, size_t count);

/* End the window, find the pupil in it, and begin an empty one. */
eet_status eet_locate(eet_state *state, eet_arena *arena, eet_position *position);

#else
typedef uint8_t eet_state; /* a bare network keeps none */
#endif

/* Compare one inference with the answer computed at export. Call eet_init afterwards. */
eet_status eet_self_test(eet_state *state, eet_arena *arena);

#ifdef __cplusplus
}
#endif

#endif
