"""PyTorch's tensors and threads. This never imports PyTorch: whoever has a tensor has done so."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from tilewright import _native, _threads

if TYPE_CHECKING:
    from tilewright._arguments import Array


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_dtype(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "dtype", ()))


def to_array(tensor: Any) -> Array:
    """Tensor.numpy has no bfloat16 and fixes the size of the storage for good, and __dlpack__ is slow.

    Each call into PyTorch shows in a small model's time, so what PyTorch refuses by itself is not asked first.
    """
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            "it requires a gradient, which tilewright does not compute; use detach or torch.no_grad"
        )
    if type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and not tensor.is_neg():
        try:
            room = tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.itemsize
            return _native.from_dlpack(torch.to_dlpack(tensor), room)
        except (BufferError, RuntimeError):
            pass
    if not tensor.is_cpu:
        raise ValueError(f"it is on the device {tensor.device}, not the CPU")
    raise TypeError("its memory does not hold its values as a plain, strided tensor's does")


def from_array(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.kind in "biuf":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view("int16")).view(torch.bfloat16)


def note_change(tensor: Any) -> None:
    """Lets autograd notice that a tensor which it has saved was written to."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def threads(count: int | None) -> _native.Threads:
    """Lends the runtime PyTorch's threads if they are enough.

    Threads spin for a while after their work. So two pools that take turns would each wait for CPUs that the
    other keeps busy.
    """
    team: int = sys.modules["torch"].get_num_threads()
    if count is None:
        count = min(team, _native.thread_limit())
    return _threads.threads(count, count <= team and not _is_forked and _has_openmp())


@functools.cache
def _has_openmp() -> bool:
    return _native.find_openmp(os.fsencode(sys.modules["torch"]._C.__file__))


def _note_fork() -> None:
    """In a forked child, GCC's OpenMP waits for ever for any threads that it had in the parent."""
    global _is_forked
    _is_forked = "torch" in sys.modules


_is_forked = False
os.register_at_fork(after_in_child=_note_fork)
