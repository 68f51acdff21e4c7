"""What each op means, in NumPy. Floats arrive as float64; outputs are in the registry's order."""

from . import algorithms, core, data, functions, nn, training, windows
from .common import OPS

__all__ = ["OPS", "algorithms", "core", "data", "functions", "nn", "training", "windows"]
