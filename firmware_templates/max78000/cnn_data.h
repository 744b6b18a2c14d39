/* The tables that describe one network to cnn.c. */
#ifndef CNN_DATA_H
#define CNN_DATA_H

#include "cnn.h"

typedef struct {
    uint32_t address, value;
} cnn_write;

/* Where a tensor lies in the data memories. */
typedef struct {
    uint32_t pixels;
    uint16_t channels, offset;
    uint8_t first_processor, processors, passes;
    uint8_t spacing; /* 1, or the number of operands that are interleaved with it */
    uint8_t wide;
} cnn_tensor;

/* Each table ends with an address of 0. */
extern const cnn_write cnn_init_writes[], cnn_layer_writes[], cnn_start_writes[];
/* Runs, each an address and a count, followed by that many words or bytes. */
extern const uint32_t cnn_weight_runs[];
extern const cnn_write cnn_bias_runs[];
extern const int8_t cnn_biases[];

extern const cnn_tensor cnn_input_tensor, cnn_layer_tensors[EET_ACCELERATOR_LAYERS];

/* The outputs that the CPU needs, and where in the arena it wants them. The last entry has no tensor. */
typedef struct {
    const cnn_tensor *tensor;
    uint32_t offset;
} cnn_handover;
extern const cnn_handover cnn_handovers[];

int32_t cnn_read_value(const cnn_tensor *tensor, uint32_t pixel, uint32_t channel);
void cnn_read_tensor(const cnn_tensor *tensor, uint32_t *output);
/* Whether any program has started a network, and not yet seen it end. */
int cnn_is_running(void);
/* Make the next runs end after this layer. */
void cnn_set_last_layer(unsigned layer);

#endif
