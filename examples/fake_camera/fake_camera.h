/* Stands in for a camera in the examples: the edge of a pupil that moves sideways, with a rest and a hot pixel. */
#ifndef FAKE_CAMERA_H
#define FAKE_CAMERA_H

#include <stdint.h>

#define CAMERA_WIDTH 346
#define CAMERA_HEIGHT 260
#define CAMERA_HOT_X 170
#define CAMERA_HOT_Y 100
#define CAMERA_EVENTS 12000u

typedef struct {
    uint32_t t_us;
    uint16_t x, y;
    uint8_t on;
} camera_event;

/* An eye's event by its number. The clock starts shortly before it wraps. */
static inline camera_event fake_camera_event(unsigned eye, uint32_t number)
{
    const uint32_t noise = (number + 1) * (number + 77) * 2654435761u >> 8;
    const int32_t radius = 14, slope = (int32_t)(noise % 201) - 100, side = noise >> 9 & 1 ? 1 : -1;
    const int32_t across = side * radius * (10000 - slope * slope) / (10000 + slope * slope);
    const int32_t down = radius * 200 * slope / (10000 + slope * slope);
    const int32_t travel = (int32_t)(number / 200), direction = eye ? -1 : 1;
    const uint32_t rest_us = number > CAMERA_EVENTS / 2 ? 40000 : 0;
    camera_event event = {0xFFFF8000u + 8 * number + rest_us, CAMERA_HOT_X, CAMERA_HOT_Y, 1};
    if (number % 10) {
        event.x = (uint16_t)(178 + direction * (travel - 30) + across);
        event.y = (uint16_t)(125 + down);
        event.on = direction * across < 0;
    }
    return event;
}

#endif
