"""Runs the linear layers of a PyTorch model on packed weights, for inference.

>>> import tilewright as tw
>>> model = tw.torch.pack_linear_layers(model, quantize="q8_0")
"""

from __future__ import annotations

import warnings
from typing import Any, TypeVar

import torch
from torch import nn

from tilewright import _native, _tensors
from tilewright._arguments import Call
from tilewright._packed import PackedRhs, pack_rhs

__all__ = ["PackedLinear", "pack_linear_layers"]

_Module = TypeVar("_Module", bound=nn.Module)
_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
# The weights in a block of each format that needs whole blocks and that floats can be quantized to.
_GGUF_BLOCK = 32


def pack_linear_layers(model: _Module, quantize: str | None = None) -> _Module:
    """Turns each nn.Linear of a model into a PackedLinear, in place, and returns the model.

    Subclasses of nn.Linear are left as they are, and so are layers whose weights are computed, as by pruning.
    To keep some layers exact, call this on the other parts of the model. If it raises, nothing has changed.

    Args:
        model: A module on the CPU, which already has its final dtype.
        quantize: Also rounds the weights to fewer bits, as `pack_rhs` does. A layer whose inputs are not a
            multiple of the format's block is packed without rounding, with a warning.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"pack_linear_layers: model is {type(model).__name__} but must be a torch.nn.Module")
    # A bad format is an error even if no layer turns out to take it.
    pack_rhs(torch.zeros(_GGUF_BLOCK, 1, dtype=torch.float32, device="cpu"), quantize)
    layers = {
        name or "the model": layer
        for name, layer in model.named_modules()
        if type(layer) is nn.Linear and isinstance(layer.weight, nn.Parameter)
    }
    needs_blocks = quantize is not None and not quantize.lower().startswith("nbits")
    exact = [name for name, layer in layers.items() if needs_blocks and layer.in_features % _GGUF_BLOCK != 0]
    packed = {
        name: _packed(name, layer.weight, None if name in exact else quantize)
        for name, layer in layers.items()
    }
    if exact:
        cause = f"their inputs are not a multiple of {_GGUF_BLOCK}"
        warnings.warn(f"these layers are not quantized, since {cause}: {', '.join(exact)}", stacklevel=2)
    for name, layer in layers.items():
        # The layer stays the same object, so it keeps its hooks and its place in every module that has it.
        layer.weight_dtype = layer.weight.dtype
        layer.packed = packed[name]
        del layer.weight
        layer.__class__ = PackedLinear
    return model


def _packed(name: str, weight: torch.Tensor, quantize: str | None) -> PackedRhs:
    try:
        if weight.dtype not in _DTYPES:
            raise TypeError(f"its weights are {weight.dtype}")
        return pack_rhs(weight.detach().T, quantize)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cannot pack {name}: {error}") from None


class PackedLinear(nn.Module):  # type: ignore[misc]
    """An nn.Linear whose weights are packed. `pack_linear_layers` makes it.

    It computes no gradients, and stays on the CPU in the dtype that it was packed in. Its state_dict is that
    of an nn.Linear, and loading one packs the weights again.

    Attributes:
        packed: The weights, as an in_features x out_features PackedRhs.
    """

    in_features: int
    out_features: int
    packed: PackedRhs
    weight_dtype: torch.dtype
    bias: nn.Parameter | None

    def __init__(self) -> None:
        raise TypeError("a PackedLinear comes from pack_linear_layers")

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled():
            return _WithoutGradient.apply(self, input, self.bias)
        return self._multiply(input)

    def _multiply(self, input: torch.Tensor) -> torch.Tensor:
        call = Call("PackedLinear")
        lhs = call.array("the input", input)
        bias = self._parameters["bias"]
        addend = None if bias is None else call.array("the bias", bias)
        return call.result(
            _native.matmul(lhs, self.packed._matrix, lhs.dtype, addend, None, None, call.threads(None))
        )

    @property
    def weight(self) -> torch.Tensor:
        """Stands for the weights. Models often ask only for their dtype, so they are unpacked only when used."""
        return _PackedWeight(self)

    def _unpacked(self) -> torch.Tensor:
        return _tensors.from_array(self.packed.unpack()).T.to(self.weight_dtype).contiguous()

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, quantize={self.packed.format!r}"
        )

    def _apply(self, convert: Any, recurse: bool = True) -> Any:
        """What `to`, `half` and their like call."""
        probe = convert(torch.empty(0, dtype=self.weight_dtype, device="cpu"))
        if probe.dtype != self.weight_dtype or not probe.is_cpu:
            raise ValueError(
                "a PackedLinear cannot change its dtype or its device; do that before packing it"
            )
        return super()._apply(convert, recurse)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self._unpacked()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: object,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        key = prefix + "weight"
        shape = (self.out_features, self.in_features)
        if key not in state:
            missing.append(key)
        elif state[key].shape != shape:
            errors.append(
                f"size mismatch for {key}: it is {tuple(state[key].shape)}, but the layer's is {shape}"
            )
        else:
            self.packed = _packed(key, state[key].to("cpu", self.weight_dtype), self.packed.format)
        others = {name: value for name, value in state.items() if name != key}
        super()._load_from_state_dict(others, prefix, metadata, strict, missing, unexpected, errors)


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """Lets a model run outside torch.no_grad. Asking for a gradient fails, where it would otherwise be wrong."""

    @staticmethod
    def forward(context: object, layer: PackedLinear, input: torch.Tensor, bias: object) -> torch.Tensor:
        return layer._multiply(input)

    @staticmethod
    def backward(context: object, *gradients: object) -> None:
        raise RuntimeError("a PackedLinear is for inference, and computes no gradients")


class _PackedWeight(torch.Tensor):  # type: ignore[misc]
    """A tensor that has the shape and the dtype of a layer's weights, and no memory."""

    layer: PackedLinear

    def __new__(cls, layer: PackedLinear) -> Any:
        shape = (layer.out_features, layer.in_features)
        weight = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=layer.weight_dtype, device="cpu")
        weight.layer = layer
        return weight

    @property
    def data(self) -> _PackedWeight:
        """Not a copy, in which a change would be lost without a word."""
        return self

    def __repr__(self) -> str:
        return repr(self.layer._unpacked())

    @classmethod
    def __torch_function__(cls, function: Any, types: object, arguments: Any = (), named: Any = None) -> Any:
        """With this defined, PyTorch's transformer layers call their parts, not a kernel that reads the weights."""
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **(named or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: object, arguments: Any = (), named: Any = None) -> Any:
        if function._schema.is_mutable and isinstance(arguments[0], cls):
            raise RuntimeError(
                "the weights of a PackedLinear cannot be changed in place; use load_state_dict"
            )
        arguments, named = torch.utils._pytree.tree_map_only(
            cls, lambda weight: weight.layer._unpacked(), (arguments, named or {})
        )
        return function(*arguments, **named)
