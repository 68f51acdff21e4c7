"""What each op means, in NumPy. Floats arrive as float64; outputs are in the registry's order."""

from . import core, data, nn, training
from .common import OPS

__all__ = ["OPS", "core", "data", "nn", "training"]
