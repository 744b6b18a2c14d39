"""Categorical states with straight-through gradients: equation 3 of the AISSM paper."""

import torch
from torch import Tensor


def choose_class(scores: Tensor, classes: int, sampling: bool) -> Tensor:
    """One class per group of `classes` scores: a sample, or else the likeliest. The gradient is the softmax's."""
    groups = scores.reshape(len(scores), -1, classes)
    ranked = groups.detach()
    if sampling:
        ranked = ranked - torch.rand_like(ranked).log_().neg_().log_()
    chosen = torch.zeros_like(ranked).scatter_(2, ranked.argmax(2, keepdim=True), 1)
    if groups.requires_grad:
        shares = groups.softmax(2)
        chosen = chosen + (shares - shares.detach())
    return chosen.view(scores.shape)
