"""ONNX's operators as formulas over the library's ops. Importing this fills the table."""

from . import (  # noqa: F401
    control,
    elementwise,
    fourier,
    indexing,
    layout,
    nn,
    packed,
    quantized,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    sequences,
    transformers,
    windows,
)
