"""ONNX's operators as formulas over the library's ops. Importing this fills the table."""

from . import elementwise, indexing, layout, nn, quantized, reductions, resize, windows

__all__ = [
    "elementwise",
    "indexing",
    "layout",
    "nn",
    "quantized",
    "reductions",
    "resize",
    "windows",
]
