/* The few calls of the vendor's SDK that the example makes. */
#include "board_api.h"

#define MXC_ICC_Enable(cache) ((void)0)
#define MXC_SYS_Clock_Select(clock) board_init()
#define SystemCoreClockUpdate() ((void)0)
