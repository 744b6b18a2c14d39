/* Runs the tracker's portable form on the host. Reads cases from standard input, and prints what it computes. */
#include <stdio.h>
#include <stdlib.h>

#include "eet.h"

static int next(void)
{
    int value;
    if (scanf("%d", &value) != 1)
        exit(0);
    return value;
}

int main(void)
{
    /* Static, so that the address sanitizer guards both ends of each. */
    static eet_arena arena;
    static eet_state state;
    if (eet_start() != EET_OK || eet_self_test(&state, &arena) != EET_OK)
        return 3;
    for (;;) {
#if EET_TRACKER
        uint16_t sides[4];
        for (int index = 0; index < 4; index++)
            sides[index] = (uint16_t)next();
        if (eet_init(&state, &(eet_roi){sides[0], sides[1], sides[2], sides[3]}) != EET_OK)
            return 4;
        for (int count = next(); count; count--) {
            eet_event event;
            event.x = (uint16_t)next();
            event.y = (uint16_t)next();
            event.polarity = (uint8_t)next();
            eet_add_events(&state, &event, 1);
        }
        eet_position position;
        eet_locate(&state, &arena, &position);
        printf("%d %d %d %d ", position.x, position.y, position.visible, position.confidence);
#else
        for (int index = 0; index < EET_INPUT_VALUES; index++)
            eet_input(&arena)[index] = (int8_t)next();
        eet_run(&arena);
#endif
        for (int index = 0; index < EET_OUTPUT_VALUES; index++)
            printf("%d ", eet_output(&arena)[index]);
        printf("\n");
    }
}
