"""Fast matmul, layout operations and compiled models for the CPU.

    >>> import numpy as np, tilewright as tw
    >>> weights = tw.pack_rhs(np.ones((3, 2), np.float32))
    >>> tw.matmul(np.ones(3, np.float32), weights, activation="relu")
    array([3., 3.], dtype=float32)

The functions take NumPy arrays, PyTorch tensors, and anything else that has DLPack or the buffer protocol.
They use the elements where they lie, and convert nothing. A result is a tensor if an input was one, and
otherwise a NumPy array. A bad argument raises ValueError or TypeError.

`tilewright.torch` packs the linear layers of a PyTorch model. docs/python.md is the manual.
"""

import importlib as _importlib
import typing as _typing

from tilewright import _native, _threads
from tilewright._command import prefix
from tilewright._layouts import pack, pad, transpose, unpack
from tilewright._matmul import matmul
from tilewright._model import Model, TensorInfo, compile
from tilewright._packed import PackedRhs, pack_blocks, pack_rhs
from tilewright._tune import tune
from tilewright._weights import Weights

__version__: str = _native.version
__all__ = [
    "Model",
    "PackedRhs",
    "TensorInfo",
    "Weights",
    "compile",
    "matmul",
    "pack",
    "pack_blocks",
    "pack_rhs",
    "pad",
    "prefix",
    "transpose",
    "tune",
    "unpack",
]

# Pickles and help() then have the public names, so the private files can move.
for _name in __all__:
    globals()[_name].__module__ = __name__

_threads.register_with_threadpoolctl()

if _typing.TYPE_CHECKING:
    from tilewright import torch as torch
else:

    def __getattr__(name):
        if name != "torch":
            raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
        try:
            return _importlib.import_module("tilewright.torch")
        except ModuleNotFoundError as error:
            raise AttributeError(f"tilewright.torch needs PyTorch: {error}") from error
