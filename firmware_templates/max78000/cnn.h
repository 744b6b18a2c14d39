/* The accelerator, behind the functions that applications for the vendor's projects call:
 *
 *     cnn_enable(CNN_CLOCK_PERIPHERAL, CNN_CLOCK_UNDIVIDED);
 *     cnn_init(); cnn_load_weights(); cnn_load_bias(); cnn_configure();
 *     for (;;) { cnn_load_input(input); cnn_start(); cnn_wait(); cnn_unload(output); }
 *
 * Each returns CNN_OK or CNN_FAIL. They run the accelerator's layers only; eet_run adds those of the CPU. */
#ifndef CNN_H
#define CNN_H

#include <stdint.h>

#include "eet_config.h"

#ifdef __cplusplus
extern "C" {
#endif

#define CNN_OK 1
#define CNN_FAIL 0
#define CNN_NUM_OUTPUTS EET_ACCELERATOR_OUTPUTS
/* A library leaves the vector table to its user, and only polls. */
#define CNN_USES_INTERRUPT (!EET_LIBRARY)

/* The values of the SDK's MXC_S_GCR_PCLKDIV_CNNCLKSEL_PCLK and MXC_S_GCR_PCLKDIV_CNNCLKDIV_DIV1. */
#define CNN_CLOCK_PERIPHERAL 0u
#define CNN_CLOCK_UNDIVIDED (4u << 14)

/* Zero from cnn_start until the network is done. */
extern volatile uint32_t cnn_time;

/* Power, reset, clock and interrupt. */
int cnn_enable(uint32_t clock_source, uint32_t clock_divider);
int cnn_disable(void);
int cnn_init(void);
int cnn_load_weights(void);
int cnn_load_bias(void);
int cnn_configure(void);

/* Ordered by row, column, then channel, and readable up to the next multiple of four bytes. Load it anew for each
 * inference: later layers reuse its space. */
int cnn_load_input(const int8_t *input);
int cnn_start(void);
int cnn_stop(void);
int cnn_continue(void);
/* Whether the network that cnn_start began has ended. This needs no interrupt. */
int cnn_is_done(void);
/* CNN_NUM_OUTPUTS values by row, column, then channel: a word each from a 32-bit layer, otherwise a byte each. */
int cnn_unload(uint32_t *output);

#if CNN_USES_INTERRUPT
/* Sleep until the network is done. Fails if interrupts are masked, since the end would never be seen. */
int cnn_wait(void);
void CNN_IRQHandler(void);
#endif

#ifdef __cplusplus
}
#endif

#endif
