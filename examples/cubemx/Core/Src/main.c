/* Two trackers of different models in one program. Events arrive in an interrupt, and the main loop prints results. */
#include <inttypes.h>
#include <stdio.h>

#include "camera.h"
#include "left.h"
#include "right.h"

static left_state left;
static right_state right;
/* Only one of them runs at a time. */
static union {
    left_arena left;
    right_arena right;
} arena;
static volatile unsigned bursts;

size_t camera_on_burst(unsigned eye, const camera_event *events, size_t count)
{
    bursts++;
    if (eye == EYE_LEFT) {
        left_event converted[CAMERA_BURST];
        for (size_t index = 0; index < count; index++)
            converted[index] = (left_event){events[index].t_us, events[index].x, events[index].y, events[index].on};
        return left_feed(&left, converted, count);
    }
    right_event converted[CAMERA_BURST];
    for (size_t index = 0; index < count; index++)
        converted[index] = (right_event){events[index].t_us, events[index].x, events[index].y, events[index].on};
    return right_feed(&right, converted, count);
}

int camera_on_end(unsigned eye)
{
    return eye == EYE_LEFT ? left_finish(&left) == LEFT_OK : right_finish(&right) == RIGHT_OK;
}

static int start_trackers(void)
{
    /* `eetdeploy track --json` finds the ROI and the hot pixels in a recording of your rig. */
    const left_settings on_left = {
        .roi = {100, 80, 157, 90}, .hot_pixels = &(left_pixel){CAMERA_HOT_X, CAMERA_HOT_Y}, .hot_pixel_count = 1};
    const right_settings on_right = {.roi = {0, 0, CAMERA_WIDTH, CAMERA_HEIGHT}};

    return left_start() == LEFT_OK && left_self_test(&left, &arena.left) == LEFT_OK &&
           left_init(&left, &on_left) == LEFT_OK && right_start() == RIGHT_OK &&
           right_self_test(&right, &arena.right) == RIGHT_OK && right_init(&right, &on_right) == RIGHT_OK;
}

#define PRINT(eye, result)                                                                                     \
    printf(eye " %" PRIu32 " %" PRId32 " %" PRId32 " %d %d %d\n", result.t_us, result.x, result.y, result.status, \
           result.has_position, result.confidence)

/* Returns whether either eye had a result. */
static int poll_trackers(void)
{
    left_result on_left;
    right_result on_right;
    const int has_left = left_poll(&left, &arena.left, &on_left) == LEFT_OK;
    const int has_right = right_poll(&right, &arena.right, &on_right) == RIGHT_OK;
    if (has_left)
        PRINT("left", on_left);
    if (has_right)
        PRINT("right", on_right);
    return has_left || has_right;
}

int main(void)
{
    unsigned bursts_while_busy = 0;
    if (!start_trackers()) {
        puts("a tracker failed its self test");
        return 1;
    }
    puts("eye t_us x y status has_position confidence");
    camera_start();
    for (int stopped = 0, busy = 0; busy || !stopped;) {
        const unsigned before = bursts;
        stopped = camera_has_stopped();
        busy = poll_trackers();
        bursts_while_busy += busy ? bursts - before : 0;
    }
    printf("done: %u of %u bursts came while a tracker was at work\n", bursts_while_busy, bursts);
    return 0;
}
