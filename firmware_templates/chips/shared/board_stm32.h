/* What the STM32 families share. */
#ifndef BOARD_STM32_H
#define BOARD_STM32_H

#include "board_api.h"
#include "board_config.h"
#include "cortex_m.h"

void stm32_start_uart(uint32_t uart_clock_hz);

#endif
