"""The integer model: a small graph over named tensors, its checker, arithmetic, heads and file."""
