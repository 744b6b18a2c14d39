"""Tensors as firmware sees them."""

import numpy as np

CHECKSUM_FACTOR = 16777619


def firmware_order(tensor: np.ndarray) -> np.ndarray:
    """[C, H, W] as a flat list by row, column, then channel."""
    return tensor.transpose(1, 2, 0).ravel()


def checksum(tensor: np.ndarray) -> int:
    """`sum = sum * factor + value` over the values, modulo 2^32. The factor is odd, so any one change shows."""
    values = firmware_order(tensor).astype(np.uint32)
    powers = np.cumprod(np.r_[1, np.full(len(values) - 1, CHECKSUM_FACTOR)].astype(np.uint32), dtype=np.uint32)
    return int((values * powers[::-1]).sum(dtype=np.uint32))
