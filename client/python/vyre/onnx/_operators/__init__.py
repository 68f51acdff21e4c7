"""ONNX's operators as formulas over the library's ops. Importing this fills the table."""

from . import einsum, elementwise, indexing, layout, nn, quantized, reductions, resize, windows

__all__ = [
    "einsum",
    "elementwise",
    "indexing",
    "layout",
    "nn",
    "quantized",
    "reductions",
    "resize",
    "windows",
]
