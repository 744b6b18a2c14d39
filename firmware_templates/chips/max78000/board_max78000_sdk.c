/* A MAX78000 under the vendor's SDK, which has set up the board and its console before main. */
#include <board.h>
#include <mxc.h>

#include "board_api.h"

#define CONSOLE MXC_UART_GET_UART(CONSOLE_UART)

board_speed board_init(void)
{
    MXC_ICC_Enable(MXC_ICC0);
    MXC_SYS_Clock_Select(MXC_SYS_CLOCK_IPO);
    SystemCoreClockUpdate();
    /* Sleep cuts off the debugger, so leave it two seconds in which the board can always be reflashed. */
    MXC_Delay(SEC(2));
    CoreDebug->DEMCR |= CoreDebug_DEMCR_TRCENA_Msk;
    DWT->CTRL |= DWT_CTRL_CYCCNTENA_Msk;
    return (board_speed){SystemCoreClock, MXC_ICC0->ctrl & MXC_F_ICC_CTRL_EN};
}

uint8_t board_read(void)
{
    int byte;
    while ((byte = MXC_UART_ReadCharacterRaw(CONSOLE)) < 0) {
    }
    return (uint8_t)byte;
}

void board_write(const uint8_t *bytes, size_t count)
{
    while (count--)
        MXC_UART_WriteCharacter(CONSOLE, *bytes++);
}

uint32_t board_ticks(void)
{
    return DWT->CYCCNT;
}
