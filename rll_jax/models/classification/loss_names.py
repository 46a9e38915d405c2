"""What a classifier's `loss` may be."""

from collections.abc import Callable
from typing import Any

LOSSES = ("reflective", "cross_entropy", "logit_adjusted", "class_balanced", "focal", "ldam")
# LDAM's margins hardly move the boundary between overlapping classes, so it is not among these.
REBALANCING_LOSSES = ("logit_adjusted", "class_balanced")

# From a batch's outputs and targets to its losses.
LossFunction = Callable[[Any, Any], Any]
