/* Registers that every Cortex-M has. */
#ifndef CORTEX_M_H
#define CORTEX_M_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BIT(number) (1u << (number))

#define VTOR REGISTER(0xE000ED08)
#define CPACR REGISTER(0xE000ED88)
#define DEMCR REGISTER(0xE000EDFC)
#define DWT_CTRL REGISTER(0xE0001000)
#define DWT_CYCCNT REGISTER(0xE0001004)

static inline void barrier(void)
{
    __asm__ volatile("dsb\n isb" ::: "memory");
}

static inline void set_field(volatile uint32_t *target, unsigned lowest_bit, unsigned bits, uint32_t value)
{
    *target = (*target & ~((BIT(bits) - 1) << lowest_bit)) | value << lowest_bit;
}

/* Reading back gives the clock time to reach the peripheral. */
static inline void enable_clock(volatile uint32_t *enable, unsigned bit)
{
    *enable |= BIT(bit);
    (void)*enable;
}

/* Returns 0 if the bits never come, so that a dead oscillator cannot hang the start. */
static inline int wait_for(volatile uint32_t *status, uint32_t mask, uint32_t wanted)
{
    for (uint32_t tries = 0; tries < 1000000; tries++)
        if ((*status & mask) == wanted)
            return 1;
    return 0;
}

static inline void start_cycle_counter(void)
{
    DEMCR |= BIT(24);
    DWT_CTRL |= BIT(0);
}

#endif
