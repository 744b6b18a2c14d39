"""Cortex-M cores with the DSP extension, on CMSIS-NN or on kernels specialised to the model."""
