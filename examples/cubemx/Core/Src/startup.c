/* Starts QEMU's Cortex-M33 board, with printf on the host's terminal. On a real board, CubeMX writes this file. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define CPACR (*(volatile uint32_t *)0xE000ED88)

extern char _estack[];
int main(void);
void initialise_monitor_handles(void);
void SysTick_Handler(void);

/* QEMU has loaded the variables, and its RAM starts at zero. */
void Reset_Handler(void)
{
    CPACR |= 0xFu << 20;
    initialise_monitor_handles();
    const int status = main();
    fflush(stdout);
    _exit(status);
}

static void Fault_Handler(void)
{
    _exit(2);
}

__attribute__((section(".isr_vector"), used)) static void (*const vectors[16])(void) = {
    (void (*)(void))(uintptr_t)_estack, Reset_Handler, Fault_Handler, Fault_Handler, [15] = SysTick_Handler};
