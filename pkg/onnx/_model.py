"""An ONNX model that has been read and checked, and that records programs for given inputs."""

import operator
import os
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from pkg._program import Program

Shape = tuple[int, ...]
Shapes = Mapping[str, Sequence[int]]

# Each value of an input that steers takes a program of its own, which is hopeless for real data.
_MAX_STEERING_ELEMENTS = 64


class Declared(NamedTuple):
    """An input or output. An open dimension is its name or None."""

    name: str
    shape: tuple[int | str | None, ...] | None
    dtype: numpy.dtype[Any]
    type: str


class Metadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Recording(NamedTuple):
    file: bytes
    inputs: tuple[str, ...]  # the program's, in order
    steering: tuple[str, ...]  # the inputs whose values the program is for


def _declared(value: Any) -> Declared:
    from pkg.onnx._file import DTYPES, TENSOR_TYPES

    tensor = value.type.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )
    dtype = DTYPES.get(tensor.elem_type, numpy.dtype("float32"))  # an output need not say
    return Declared(
        value.name, shape if tensor.HasField("shape") else None, dtype, TENSOR_TYPES[dtype]
    )


def _closed_shape(declared: Declared) -> Shape | None:
    sizes = tuple(size for size in declared.shape or () if isinstance(size, int))
    return sizes if sizes == declared.shape else None


def _check_shape(declared: Declared, shape: Shape) -> None:
    wanted = declared.shape
    if wanted is None or (wanted, shape) == ((), (1,)):  # onnxruntime takes that for a scalar
        return
    if len(shape) != len(wanted) or any(
        isinstance(size, int) and size != given for size, given in zip(wanted, shape, strict=True)
    ):
        raise ValueError(f"input {declared.name!r} must have shape {wanted}, got {shape}")


def _given_shape(name: str, sizes: Sequence[int]) -> Shape:
    try:
        shape = tuple(map(operator.index, sizes))
    except TypeError:
        raise TypeError(f"shapes[{name!r}] must be a sequence of integers, got {sizes!r}") from None
    if min(shape, default=0) < 0:
        raise ValueError(f"shapes[{name!r}] has a negative size: {shape}")
    return shape


def _fixed_value(declared: Declared, value: ArrayLike) -> NDArray[Any]:
    given = numpy.asarray(value)
    problem = f"fixed[{declared.name!r}] must hold {declared.dtype} values, got {value!r}"
    if given.dtype.kind not in "biuf" and given.dtype != declared.dtype:
        raise TypeError(problem)
    with numpy.errstate(all="ignore"):
        array = given.astype(declared.dtype)
    if declared.dtype.kind in "biu" and not numpy.array_equal(array, given):
        raise ValueError(problem)
    if array.ndim == 0 and declared.shape:
        array = array.reshape([1] * len(declared.shape))
    _check_shape(declared, array.shape)
    return array


class Model:
    """It does not change once made, so threads may share it."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        # Here, so that pkg.onnx imports without the onnx package.
        from pkg.onnx._file import ModelFile
        from pkg.onnx._graph import read_graph

        file = ModelFile(source)
        proto = file.proto
        self._graph, self._file_size = read_graph(file), file.size
        self._declared = {value.name: _declared(value) for value in proto.graph.input}
        constants = self._graph.constants
        self.inputs = tuple(i for i in self._declared.values() if i.name not in constants)
        self.overridable = tuple(i for i in self._declared.values() if i.name in constants)
        self.outputs = tuple(map(_declared, proto.graph.output))
        self.metadata = Metadata(
            proto.producer_name,
            proto.graph.name,
            proto.domain,
            proto.doc_string,
            proto.graph.doc_string,
            proto.model_version,
            {entry.key: entry.value for entry in proto.metadata_props},
        )

    def record(
        self,
        feeds: Mapping[str, NDArray[Any]],
        outputs: Sequence[str] | None = None,
        *,
        select: bool = False,
    ) -> Recording:
        """A program for the feeds' shapes, and for the values of those that steer the graph.

        An If that small integer or bool inputs decide is recorded for their values, unless
        `select` asks for both branches.
        """
        from pkg.onnx._evaluate import Steered

        self._check_feeds(feeds)
        small = {name for name in feeds if feeds[name].size <= _MAX_STEERING_ELEMENTS}
        switches = frozenset(n for n in small if not select and feeds[n].dtype.kind in "biu")
        shapes = {name: feeds[name].shape for name in self._declared if name in feeds}
        fixed: dict[str, NDArray[Any]] = {}
        while True:
            try:
                file = self._record(shapes, fixed, outputs, switches)
                return Recording(file, tuple(shapes), tuple(fixed))
            except Steered as steered:
                if not steered.inputs or not small.issuperset(steered.inputs):
                    raise ValueError(
                        f"{steered}. Only inputs of up to {_MAX_STEERING_ELEMENTS} elements may"
                    ) from None
                for name in sorted(steered.inputs):
                    fixed[name] = numpy.array(feeds[name])
                    del shapes[name]

    def freeze(
        self, shapes: Shapes | None = None, fixed: Mapping[str, ArrayLike] | None = None
    ) -> bytes:
        """The file of the program that `load` gives."""
        from pkg.onnx._evaluate import Steered

        try:
            return self._record(self.input_shapes(shapes, fixed), self.fixed_arrays(fixed))
        except Steered as steered:
            raise ValueError(f"{steered}. Give them in `fixed`, or --fix for a command") from None

    def input_shapes(
        self, shapes: Shapes | None = None, fixed: Mapping[str, ArrayLike] | None = None
    ) -> dict[str, Shape]:
        """Of the inputs that are not fixed, in the model's order."""
        shapes, values = {} if shapes is None else shapes, self.fixed_arrays(fixed)
        self._check_names("shapes", shapes)
        found: dict[str, Shape] = {}
        still_open = []
        for name, declared in self._declared.items():
            if name in shapes:
                found[name] = _given_shape(name, shapes[name])
                _check_shape(declared, found[name])
                if name in values and found.pop(name) != values[name].shape:
                    raise ValueError(f"`shapes` and `fixed` disagree on the shape of {name!r}")
            elif name not in values and name not in self._graph.constants:
                if (shape := _closed_shape(declared)) is None:
                    still_open.append(f"{name!r} is {declared.shape or 'of any shape'}")
                else:
                    found[name] = shape
        if still_open:
            raise ValueError(
                f"the model leaves input dimensions open: {', '.join(still_open)}. Give their sizes"
                " in `shapes`, or --shape for a command"
            )
        return found

    def fixed_arrays(self, fixed: Mapping[str, ArrayLike] | None) -> dict[str, NDArray[Any]]:
        """As arrays of the inputs' dtypes."""
        fixed = {} if fixed is None else fixed
        self._check_names("fixed", fixed)
        return {name: _fixed_value(self._declared[name], fixed[name]) for name in fixed}

    def _check_names(self, argument: str, given: Collection[str]) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(f"{argument} must be a dict by input name, got {type(given).__name__}")
        if unknown := [name for name in given if name not in self._declared]:
            raise ValueError(
                f"{argument} has {unknown}, but the model's inputs are"
                f" {[i.name for i in self.inputs]}"
            )

    def _check_feeds(self, feeds: Mapping[str, NDArray[Any]]) -> None:
        self._check_names("the feed", feeds)
        if missing := [i.name for i in self.inputs if i.name not in feeds]:
            raise ValueError(f"the required inputs {missing} are missing from the feed")
        for name, array in feeds.items():
            declared = self._declared[name]
            if array.dtype != declared.dtype:
                raise TypeError(f"input {name!r} must be {declared.dtype}, got {array.dtype}")
            _check_shape(declared, array.shape)

    def _record(
        self,
        shapes: Mapping[str, Shape],
        fixed: Mapping[str, NDArray[Any]],
        outputs: Sequence[str] | None = None,
        switches: frozenset[str] = frozenset(),
    ) -> bytes:
        from pkg._recording import record
        from pkg.onnx._evaluate import check_bytes, evaluate

        names = self._graph.outputs if outputs is None else list(outputs)
        if unknown := [name for name in names if name not in self._graph.outputs]:
            raise ValueError(f"there is no output {unknown}; the model has {self._graph.outputs}")
        inputs = [(name, shape, self._declared[name].dtype) for name, shape in shapes.items()]
        for name, shape, dtype in inputs:
            try:
                check_bytes(shape, dtype)
            except ValueError as error:
                raise ValueError(f"input {name!r}: {error}") from None

        def function(*placeholders: Any) -> tuple[Any, ...]:
            given = dict(zip(shapes, placeholders, strict=True)) | dict(fixed)
            size = self._file_size + sum(array.nbytes for array in fixed.values())
            return tuple(evaluate(self._graph, given, names, size, switches))

        return record(function, inputs, names)


def load(
    source: str | os.PathLike[str] | bytes,
    shapes: Shapes | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
) -> "Program":
    """The ONNX model at a path, or in bytes, as a program.

    `shapes` gives the shape of each input that has an open dimension, and `fixed` the values of
    inputs that become constants. The program takes the other inputs in the model's order, and
    returns a tuple. A model with anything unsupported raises a ValueError that lists it all.
    """
    from pkg._program import Program

    return Program.from_bytes(Model(source).freeze(shapes, fixed))
