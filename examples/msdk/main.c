/* Two eyes take turns on the MAX78000's accelerator. While it works, the CPU goes on reading the cameras. */
#include <inttypes.h>
#include <stdio.h>

#include "eye.h"
#include "fake_camera.h"
#include "mxc.h"

#define EYES 2
#define BURST 48

static eye_state states[EYES];
static eye_arena arena;
static uint32_t delivered[EYES];

/* Returns 0 once the camera has stopped. What the tracker does not take stays with the camera for the next call. */
static int read_camera(unsigned eye)
{
    eye_event burst[BURST];
    size_t count = 0;
    for (; count < BURST && delivered[eye] + count < CAMERA_EVENTS; count++) {
        const camera_event event = fake_camera_event(eye, delivered[eye] + count);
        burst[count] = (eye_event){event.t_us, event.x, event.y, event.on};
    }
    delivered[eye] += eye_feed(&states[eye], burst, count);
    return count || eye_finish(&states[eye]) != EYE_OK;
}

int main(void)
{
    const eye_pixel hot_pixels[] = {{CAMERA_HOT_X, CAMERA_HOT_Y}};
    const eye_settings settings = {.roi = {100, 80, 157, 90}, .hot_pixels = hot_pixels, .hot_pixel_count = 1};
    unsigned busy_turns = 0;

    MXC_ICC_Enable(MXC_ICC0);
    MXC_SYS_Clock_Select(MXC_SYS_CLOCK_IPO);
    SystemCoreClockUpdate();
    if (eye_start() != EYE_OK || eye_self_test(&states[0], &arena) != EYE_OK) {
        puts("the tracker failed its self test");
        return 1;
    }
    for (unsigned eye = 0; eye < EYES; eye++)
        eye_init(&states[eye], &settings);

    puts("eye t_us x y status has_position confidence");
    for (int going = 1; going;) {
        going = 0;
        for (unsigned eye = 0; eye < EYES; eye++) {
            eye_result result;
            going |= read_camera(eye);
            const eye_status status = eye_poll(&states[eye], &arena, &result);
            if (status == EYE_OK)
                printf("%s %" PRIu32 " %" PRId32 " %" PRId32 " %d %d %d\n", eye ? "right" : "left", result.t_us,
                       result.x, result.y, result.status, result.has_position, result.confidence);
            busy_turns += status == EYE_BUSY;
            going |= status != EYE_IDLE;
        }
    }
    printf("done: %u turns of the loop found the accelerator at work\n", busy_turns);
    return 0;
}
