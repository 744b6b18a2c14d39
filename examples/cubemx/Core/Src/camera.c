#include "camera.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
enum { CONTROL, RELOAD, INTERRUPT_ON_CORE_CLOCK = 7, TICKS_PER_BURST = 4000 };

static uint32_t delivered[2];
static volatile int stopped[2];

void camera_start(void)
{
    SYSTICK[RELOAD] = TICKS_PER_BURST;
    SYSTICK[CONTROL] = INTERRUPT_ON_CORE_CLOCK;
}

int camera_has_stopped(void)
{
    return stopped[EYE_LEFT] && stopped[EYE_RIGHT];
}

void SysTick_Handler(void)
{
    for (unsigned eye = EYE_LEFT; eye <= EYE_RIGHT; eye++) {
        camera_event burst[CAMERA_BURST];
        size_t count = 0;
        for (; count < 1 + delivered[eye] * 7 % CAMERA_BURST && delivered[eye] + count < CAMERA_EVENTS; count++)
            burst[count] = fake_camera_event(eye, delivered[eye] + count);
        if (count)
            delivered[eye] += camera_on_burst(eye, burst, count);
        else if (!stopped[eye])
            stopped[eye] = camera_on_end(eye);
    }
}
