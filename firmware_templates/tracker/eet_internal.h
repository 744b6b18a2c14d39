/* The stages of the tracker, one at a time. For the tracker's own files and for diagnosis. */
#ifndef EET_INTERNAL_H
#define EET_INTERNAL_H

#include "eet.h"

/* After steps 0 to n have run in order, eet_peek gives the values that step n made, by row, column and channel. */
eet_status eet_step(eet_arena *arena, unsigned step);
int32_t eet_peek(const eet_arena *arena, unsigned step, uint32_t index);

#if EET_TRACKER
/* Turn the window into the network's input, and empty it. */
void eet_take_frame(eet_state *state, int8_t *frame);
void eet_decode(const int32_t *outputs, const eet_roi *roi, eet_position *position);
#endif

#endif
