/* The camera driver is yours. This one delivers made-up events of two eyes in bursts, from an interrupt. */
#ifndef CAMERA_H
#define CAMERA_H

#include <stddef.h>

#include "fake_camera.h"

#define CAMERA_BURST 64

enum { EYE_LEFT, EYE_RIGHT };

void camera_start(void);
int camera_has_stopped(void);

/* The application defines these, and the interrupt calls them. What is not taken comes again with the next burst. */
size_t camera_on_burst(unsigned eye, const camera_event *events, size_t count);
int camera_on_end(unsigned eye);

#endif
