"""Runs the linear layers of a PyTorch model on packed weights, for inference.

>>> import tilewright as tw
>>> model = tw.torch.pack_linear_layers(model, quantize="q8_0")
"""

from __future__ import annotations

import warnings
from typing import Any, NoReturn, TypeVar

import torch
from torch import nn
from torch.utils import _pytree as pytree

from tilewright import _native, _tensors
from tilewright._arguments import Call
from tilewright._packed import PackedRhs, pack_rhs

__all__ = ["PackedLinear", "pack_linear_layers"]

_Module = TypeVar("_Module", bound=nn.Module)
_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
# The weights in a block of each format that needs whole blocks and that floats can be quantized to.
_GGUF_BLOCK = 32
# torch.jit.trace is gone from newer versions of PyTorch.
_is_tracing = getattr(torch.jit, "is_tracing", lambda: False)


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
    layers = {name or "the model": layer for name, layer in model.named_modules() if _can_pack(layer)}
    needs_blocks = quantize is not None and not quantize.lower().startswith("nbits")
    exact = [name for name, layer in layers.items() if needs_blocks and layer.in_features % _GGUF_BLOCK != 0]
    packed = {
        name: _packed_layer(name, layer, None if name in exact else quantize)
        for name, layer in layers.items()
    }
    if exact:
        cause = f"their inputs are not a multiple of {_GGUF_BLOCK}"
        warnings.warn(f"these layers are not quantized, since {cause}: {', '.join(exact)}", stacklevel=2)
    for name, layer in layers.items():
        # The layer stays the same object, so it keeps its hooks and its place in every module that has it.
        layer._dtype = layer.weight.dtype
        layer.packed = packed[name]
        layer._parameters.pop("weight", None)
        layer.__class__ = PackedLinear
        if layer.bias is not None:
            layer.bias.data = _aligned(layer.bias.data)
    return model


def _can_pack(layer: nn.Module) -> bool:
    has_own_weights = type(layer) is nn.Linear and {"weight", "bias"} <= layer._parameters.keys()
    return has_own_weights or type(layer) is PackedLinear


def _packed_layer(name: str, layer: nn.Linear, quantize: str | None) -> PackedRhs:
    if not isinstance(layer, PackedLinear):
        return _packed(name, layer.weight, quantize)
    if quantize is None or layer.packed.format == quantize.lower():
        return layer.packed
    if layer.packed.format is not None:
        raise ValueError(f"cannot pack {name}: it is quantized to {layer.packed.format} already")
    return _packed(name, layer._unpacked(), quantize)


def _packed(name: str, weight: torch.Tensor, quantize: str | None) -> PackedRhs:
    try:
        if weight.dtype not in _DTYPES:
            raise TypeError(f"its weights are {weight.dtype}")
        return pack_rhs(_aligned(weight.detach()).T, quantize)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cannot pack {name}: {error}") from None


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    """A model that is loaded from a safetensors file may leave its tensors at any address in that file."""
    return tensor if tensor.data_ptr() % tensor.itemsize == 0 else tensor.clone()


class PackedLinear(nn.Linear):  # type: ignore[misc]
    """An nn.Linear whose weights are packed. `pack_linear_layers` makes it.

    It computes no gradients, and stays on the CPU in the dtype that it was packed in. Assigning to `weight`
    or loading a state_dict packs the new weights.

    Attributes:
        packed: The weights, as an in_features x out_features PackedRhs.
    """

    packed: PackedRhs
    _dtype: torch.dtype

    def __init__(self) -> None:
        raise TypeError("a PackedLinear comes from pack_linear_layers")

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(self.forward)(input)
        # What records a model's operations would not see ours, and would take the result for a constant.
        if _is_tracing() or torch._C._len_torch_dispatch_stack() != 0:
            return nn.functional.linear(input, self._unpacked(), self.bias)
        if input.dtype is not self._dtype and torch.is_autocast_enabled("cpu"):
            input = input.to(self._dtype)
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

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight":
            super().__setattr__(name, value)
        elif not isinstance(value, torch.Tensor) or value.ndim != 2:
            raise TypeError("the weight of a PackedLinear must be a matrix")
        else:
            self.packed = _packed("the weight", value.detach().to("cpu", self._dtype), self.packed.format)
            self.in_features, self.out_features = self.packed.shape

    def _unpacked(self) -> torch.Tensor:
        return _tensors.from_array(self.packed.unpack()).T.to(self._dtype).contiguous()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, quantize={self.packed.format!r}"

    def _apply(self, convert: Any, recurse: bool = True) -> Any:
        """What `to`, `half` and their like call."""
        probe = convert(torch.empty(0, dtype=self._dtype, device="cpu"))
        if probe.dtype != self._dtype or not probe.is_cpu:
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
            setattr(self, "weight", state[key])  # noqa: B010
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


def _on_a_copy(name: str) -> Any:
    return lambda weight, *arguments, **named: getattr(weight.layer._unpacked(), name)(*arguments, **named)


def _refuse_change(*arguments: object) -> NoReturn:
    raise RuntimeError(
        "the weights of a PackedLinear cannot be changed in place; assign new ones to its weight"
    )


class _PackedWeight(torch.Tensor):  # type: ignore[misc]
    """A tensor with the shape and the dtype of a layer's weights. Each operation on it gets a copy of them."""

    layer: PackedLinear

    def __new__(cls, layer: PackedLinear) -> Any:
        # Code that goes straight to its memory finds NaNs.
        memory = torch.full((), torch.nan, dtype=layer._dtype, device="cpu")
        weight = torch.Tensor._make_subclass(cls, memory.expand(layer.out_features, layer.in_features))
        weight.layer = layer
        return weight

    # PyTorch does not dispatch these.
    __array__ = _on_a_copy("__array__")
    __deepcopy__ = _on_a_copy("__deepcopy__")
    __dlpack__ = _on_a_copy("__dlpack__")
    __reduce_ex__ = _on_a_copy("__reduce_ex__")
    __repr__ = _on_a_copy("__repr__")
    numpy = _on_a_copy("numpy")
    tolist = _on_a_copy("tolist")
    __setitem__ = _refuse_change
    data = property(lambda weight: weight, _refuse_change)

    @classmethod
    def __torch_function__(cls, function: Any, types: object, arguments: Any = (), named: Any = None) -> Any:
        """With this defined, PyTorch's transformer layers call their parts, not a kernel that reads the weights."""
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **(named or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: object, arguments: Any = (), named: Any = None) -> Any:
        named = named or {}
        for place, declared in enumerate(function._schema.arguments):
            given = arguments[place] if place < len(arguments) else named.get(declared.name)
            if (
                declared.alias_info
                and declared.alias_info.is_write
                and pytree.tree_any_only(cls, lambda _: True, given)
            ):
                _refuse_change()
        arguments, named = pytree.tree_map_only(
            cls, lambda weight: weight.layer._unpacked(), (arguments, named)
        )
        return function(*arguments, **named)
