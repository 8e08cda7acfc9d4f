"""Compiled models."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tilewright import _command, _native
from tilewright._arguments import AnyArray, Call, named_dtype

if TYPE_CHECKING:
    from tilewright._arguments import Array, Dtype
    from tilewright._images import Image


class TensorInfo(NamedTuple):
    """An input or an output of a model."""

    #: As in the file, without MLIR's %. The results of an MLIR function have an empty name.
    name: str
    dtype: np.dtype[Any]
    #: A dimension whose size is known only at the call has its name here, or None if it has no name.
    shape: tuple[int | str | None, ...]


class Model:
    """A compiled ONNX model or MLIR function, which `compile` returns.

    Call it with an array for each input, by position or by name. It returns an array, or a tuple if it has
    several outputs. An input with no dimensions may be a number. Threads may call it at once.

    Attributes:
        inputs: A TensorInfo for each input that a call takes, in order.
        outputs: A TensorInfo for each output.
    """

    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    def __init__(self) -> None:
        raise TypeError("a Model comes from tilewright.compile")

    @classmethod
    def _of(cls, image: Image, name: str, threads: int | None) -> Model:
        model = cls.__new__(cls)
        model._load(image, name, threads)
        return model

    def _load(self, image: Image, name: str, threads: int | None) -> None:
        described = image.description
        self.inputs = tuple(_tensor_info(each) for each in described["inputs"])
        self.outputs = tuple(_tensor_info(each) for each in described["outputs"])
        self._is_weight: list[bool] = [each["is_weight"] for each in described["inputs"]]
        self._has_signs: bool = described["is_model"]
        self._name = name
        self._threads = threads
        self._prepared: Array | None = None
        results = [(output.dtype, len(output.shape)) for output in self.outputs]
        self._program = _native.Program(image.memory, image.objects(), described["entry"], results)

    def __call__(self, /, *by_position: AnyArray, **by_name: AnyArray) -> AnyArray:
        call = Call(self._name)
        arguments = self._read(call, self.inputs, by_position, by_name)
        threads = call.threads(self._threads)
        prepared = self._prepared
        if any(self._is_weight):
            prepared = self._program.prepare(self._pick(arguments, weights=True), threads)
            arguments = self._pick(arguments, weights=False)
        results = [call.result(array) for array in self._program.run(prepared, arguments, threads)]
        return results[0] if len(results) == 1 else tuple(results)

    def prepare(self, /, *by_position: AnyArray, **by_name: AnyArray) -> Model:
        """Packs the weights of an MLIR function, and returns a model that takes only its other arguments.

        The weights are the arguments that are marked `tilewright.constant`. Give all of them, by position or
        by name. Without this, a call takes them too, and packs them each time.
        """
        call = Call(self._name)
        if not any(self._is_weight):
            raise call.value_error("it takes no weights, so there is nothing to prepare")
        weights = self._read(call, self._pick(self.inputs, weights=True), by_position, by_name)
        model = copy.copy(self)
        model._prepared = self._program.prepare(weights, call.threads(self._threads))
        model.inputs = tuple(self._pick(self.inputs, weights=False))
        model._is_weight = [False] * len(model.inputs)
        return model

    def __copy__(self) -> Model:
        model = Model.__new__(Model)
        vars(model).update(vars(self))
        return model

    def __deepcopy__(self, memo: object) -> Model:
        """It never changes, so a copy can share its code and its weights."""
        return copy.copy(self)

    def __reduce__(self) -> Any:
        raise TypeError("a Model cannot be pickled; compile it again, which the cache makes quick")

    def __repr__(self) -> str:
        def spell(tensors: Sequence[TensorInfo]) -> str:
            return ", ".join(
                f"{name}{': ' if name else ''}{dtype}{list(shape)}" for name, dtype, shape in tensors
            )

        return f"<tilewright.Model {self._name} ({spell(self.inputs)}) -> ({spell(self.outputs)})>"

    def _pick(self, items: Sequence[Any], weights: bool) -> list[Any]:
        return [item for item, is_weight in zip(items, self._is_weight, strict=True) if is_weight == weights]

    def _read(
        self,
        call: Call,
        wanted: Sequence[TensorInfo],
        by_position: Sequence[AnyArray],
        by_name: dict[str, AnyArray],
    ) -> list[tuple[str, Array]]:
        """Returns each input with its name, as messages spell it."""
        named = wanted[len(by_position) :]
        if len(by_position) > len(wanted) or by_name.keys() != {each.name for each in named}:
            raise call.type_error(_mismatch([each.name for each in wanted], len(by_position), list(by_name)))
        arrays = []
        for (name, dtype, _), value in zip(
            wanted, [*by_position, *(by_name[each.name] for each in named)], strict=True
        ):
            label = repr(name)
            array = value if type(value) is np.ndarray else call.array_or_number(label, value, dtype)
            # MLIR's integers have no sign.
            if array.dtype != dtype and (
                self._has_signs or dtype.kind != "i" or array.dtype != f"u{dtype.itemsize}"
            ):
                raise call.type_error(f"{label} is {array.dtype} but must be {dtype}")
            arrays.append((label, array))
        return arrays


def _mismatch(names: list[str], count: int, given: list[str]) -> str:
    listed = f"its inputs are {', '.join(map(repr, names))}" if names else "it has no inputs"
    if count > len(names):
        return f"it was given {count} inputs by position, but {listed}"
    for name in given:
        if name not in names[count:]:
            return f"{name!r} was given twice" if name in names else f"it has no input {name!r}; {listed}"
    return f"it was not given {', '.join(repr(name) for name in names[count:] if name not in given)}"


def _dtype(element: str, is_unsigned: bool) -> Dtype:
    """Of a type as MLIR spells it."""
    if element in ("i1", "index"):
        return np.dtype("bool" if element == "i1" else "int64")
    kind = element.rstrip("0123456789")
    return named_dtype(
        {"f": "float", "bf": "bfloat", "i": "uint" if is_unsigned else "int"}[kind] + element[len(kind) :]
    )


def _tensor_info(described: dict[str, Any]) -> TensorInfo:
    def text(codes: list[int]) -> str:
        return bytes(codes).decode(errors="surrogateescape")

    names = dict(enumerate(map(text, described.get("dimension_names", []))))
    shape = tuple(
        extent if extent >= 0 else names.get(d) or None for d, extent in enumerate(described["shape"])
    )
    return TensorInfo(text(described["name"]), _dtype(described["type"], described["is_unsigned"]), shape)


def compile(
    path: str | os.PathLike[str],
    threads: int | None = None,
    *,
    schedule: str | os.PathLike[str] | None = None,
    function: str | None = None,
    dims: Mapping[str, int] | None = None,
    quantize_activations: bool = False,
    cache: bool = True,
    progress: bool = True,
) -> Model:
    """Compiles an ONNX model or an MLIR function for this CPU. It needs no C++ compiler.

    Args:
        path: An .onnx file, or a file of MLIR text.
        threads: The most threads that a call of the model uses.
        schedule: A schedule file, such as `tune` writes, whose rules come before the stock ones.
        function: The MLIR function to compile, if the file has not exactly one that is public.
        dims: Fixes named dimensions of an ONNX model, as in `{"batch_size": 1}`. The others stay dynamic.
        quantize_activations: Rounds what multiplies a model's block-quantized weights to 8 bits.
        cache: Whether to use and to fill the cache on disk, which is in ~/.cache/tilewright/models.
        progress: Whether to show on stderr that a long compilation is under way.

    Raises:
        OSError: The file cannot be opened.
        ValueError: The program or the schedule is invalid, or has something that is not supported.
    """
    # This brings in much of the standard library, which `import tilewright` should not wait for.
    from tilewright._images import Source

    call = Call("compile")
    call.threads(threads)
    file = _command.input_file(call, "path", path)
    source = Source(
        file,
        None if schedule is None else _command.input_file(call, "schedule", schedule),
        _command.program_options(call, function, dims, quantize_activations),
    )
    shown = _command.Progress(call.flag("progress", progress))
    try:
        image = source.cached(shown) if call.flag("cache", cache) else source.compiled(shown)
    finally:
        shown.clear()
    return Model._of(image, os.path.basename(file), threads)
