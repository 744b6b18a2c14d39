"""Networks, augmentation, training loops and quantization. `architectures` and `bits` work without torch."""
