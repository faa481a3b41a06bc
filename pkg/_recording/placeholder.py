"""What a recorded function gets in place of an array, and how NumPy's calls on it are routed."""

import enum
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeVar

import numpy

from pkg._library.table import Function
from pkg._recording.errors import REFUSALS, NeedsValue, refusal
from pkg._recording.graph import DType, Shape, Tensor, ancestors
from pkg._recording.variable import Variable

_Lowering = TypeVar("_Lowering", bound=Function)

# From a function of NumPy's or of `operator` to the one that records it. Three keys stand for many:
# `numpy.ufunc` for calls of ufuncs, `numpy.ufunc.reduce` for their methods, `operator` for `+` etc.
LOWERINGS: dict[Any, Function] = {}


def lowers(*functions: Any) -> Callable[[_Lowering], _Lowering]:
    """A string names a function in `numpy`, which this version may lack."""

    def register(lowering: _Lowering) -> _Lowering:
        for function in functions:
            if isinstance(function, str):
                *modules, name = function.split(".")
                function = getattr(getattr(numpy, modules[0]) if modules else numpy, name, None)
            LOWERINGS[function] = lowering
        return lowering

    return register


def lowers_each(*functions: Function) -> Callable[[_Lowering], _Lowering]:
    """The lowering takes NumPy's function as its first argument."""

    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update({each: functools.partial(lowering, each) for each in functions})
        return lowering

    return register


class Form(enum.Enum):
    ARRAY = enum.auto()
    SCALAR = enum.auto()  # NumPy's, which cannot change
    NUMBER = enum.auto()  # Python's, which also takes the dtype of the array that it meets


def holds_placeholder(value: Any) -> bool:
    if type(value) is Placeholder:
        return True
    return isinstance(value, list | tuple) and any(map(holds_placeholder, value))


def _name_of(function: Any) -> str:
    module = getattr(function, "__module__", None)
    return f"{module}.{function.__name__}" if module else str(function.__name__)


def unsupported(function: Any) -> TypeError:
    return refusal(f"{_name_of(function)} cannot be recorded")


def _lower(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (lowering := LOWERINGS.get(function)):
        raise unsupported(function)
    out = kwargs.pop("out", None)
    if out is not None and not holds_placeholder([*args, *kwargs.values()]):
        lowering = function
    try:
        result = lowering(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        problem = str(error).partition("() ")[2]  # the arguments did not fit the lowering
        raise refusal(f"{_name_of(function)} cannot be recorded like this: it {problem}") from None
    if out is not None:
        if result.shape != numpy.shape(out):
            raise ValueError(f"out must have shape {result.shape}, got {numpy.shape(out)}")
        if result.dtype != out.dtype:
            raise refusal(f"out must have the result's dtype, {result.dtype}, not {out.dtype}")
        LOWERINGS[numpy.copyto](out, result)
    return result if out is None else out


def _method(function: Any) -> Function:
    return lambda self, *args, **kwargs: _lower(function, self, *args, **kwargs)


def _refusing(what: str, advice: str = "keep it an array, and choose with np.where") -> Function:
    def refuse(self: "Placeholder", *args: Any, **kwargs: Any) -> NoReturn:
        raise self._needs_value(what, advice)

    return refuse


def _operator(ufunc: numpy.ufunc, is_reflected: bool = False) -> Function:
    def apply(*operands: Any) -> Any:
        return LOWERINGS[operator](ufunc, *(operands[::-1] if is_reflected else operands))

    return apply


def _operators(ufunc: numpy.ufunc) -> tuple[Function, Function, Function]:
    """The plain, reflected and in-place forms."""

    def in_place(self: "Placeholder", other: Any) -> Any:
        return ufunc(self, other, out=self) if self._form is Form.ARRAY else NotImplemented

    return _operator(ufunc), _operator(ufunc, is_reflected=True), in_place


class Placeholder:
    """An array of which only the shape and dtype are known. What is done to it is recorded."""

    __slots__ = ("_dtype", "_form", "_shape", "_variable")
    __array_priority__ = 1000  # so that a sparse array hands its operators over, to be refused
    __hash__ = None  # type: ignore[assignment]
    device = "cpu"

    def __init__(self, source: Tensor | Variable, form: Form = Form.ARRAY) -> None:
        self._variable = source if isinstance(source, Variable) else Variable(source)
        tensor = self._variable.read()
        self._shape, self._dtype = tensor.shape, tensor.dtype
        self._form = Form.ARRAY if tensor.shape else form

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Under `npx.compile`, `isinstance` must answer as it does for the real thing."""
        if REFUSALS.get() is None:
            return Placeholder
        if self._form is Form.NUMBER:
            return type(self._dtype.type(0).item())
        return numpy.ndarray if self._form is Form.ARRAY else self._dtype.type

    def __repr__(self) -> str:
        return f"Placeholder(shape={self._shape}, dtype={self._dtype})"

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    # ---- NumPy's protocols

    def __array_function__(
        self, function: Function, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if function in _CONSTRUCTORS:  # NumPy has taken `like=self` out of the arguments
            kwargs = {**kwargs, "like": self}
        return _lower(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        lowering = LOWERINGS[numpy.ufunc if method == "__call__" else numpy.ufunc.reduce]
        return lowering(ufunc, method, inputs, kwargs)

    # ---- What asks for the elements

    def _needs_value(self, what: str, advice: str) -> TypeError:
        tensor = self._variable.read()
        sources = ancestors([tensor])
        names = tuple(str(each.name) for each in tensor.graph.inputs if each in sources)
        origin = f", and this one depends on {', '.join(map(repr, names))}" if names else ""
        error: Any = refusal(f"{what} needs an array's value{origin}: {advice}", kind=NeedsValue)
        error.inputs = names
        return error  # type: ignore[no-any-return]

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        advice = "use the array as it is, join arrays with np.stack, and fill an np.zeros_like(x)"
        advice += ". For W.dot(x), write W @ x"
        if self._dtype.kind in "iu":
            advice += ". For table[x] or np.take(table, x), use npx.embedding(x, table)"
        elif self._dtype.kind == "b":
            advice += ". For a mask, use np.where"
        raise self._needs_value(
            "numpy.asarray, numpy.array, or indexing or writing to an ordinary array,", advice
        )

    def __format__(self, spec: str) -> str:
        if spec:
            raise self._needs_value("formatting", "return the array, and print it outside")
        return repr(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None or self._form is Form.NUMBER:
            raise self._needs_value("round()", "use np.round")
        return numpy.round(self, ndigits)

    __bool__ = _refusing("a branch, or bool(),", "choose with np.where, np.maximum or np.minimum")
    __float__ = __complex__ = _refusing("float(), or a function of `math`,")
    __int__ = __trunc__ = _refusing("int()")
    __index__ = _refusing("a size, an axis, a slice or a list's index", "give it a constant")
    __contains__ = _refusing("`in`", "use (x == value).any()")
    item = tolist = tobytes = __reduce_ex__ = _refusing("item(), tolist(), tobytes() or pickling")

    # ---- Operators

    __add__, __radd__, __iadd__ = _operators(numpy.add)
    __sub__, __rsub__, __isub__ = _operators(numpy.subtract)
    __mul__, __rmul__, __imul__ = _operators(numpy.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(numpy.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(numpy.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(numpy.remainder)
    __pow__, __rpow__, __ipow__ = _operators(numpy.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(numpy.matmul)
    __and__, __rand__, __iand__ = _operators(numpy.bitwise_and)
    __or__, __ror__, __ior__ = _operators(numpy.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(numpy.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(numpy.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(numpy.right_shift)
    __divmod__, __rdivmod__ = _operators(numpy.divmod)[:2]
    __eq__, __ne__ = _operator(numpy.equal), _operator(numpy.not_equal)
    __lt__, __le__ = _operator(numpy.less), _operator(numpy.less_equal)
    __gt__, __ge__ = _operator(numpy.greater), _operator(numpy.greater_equal)
    __neg__, __pos__ = _operator(numpy.negative), _operator(numpy.positive)
    __abs__, __invert__ = _operator(numpy.absolute), _operator(numpy.invert)
    __getitem__, __setitem__ = _method(operator.getitem), _method(operator.setitem)

    # ---- Methods

    T, real, imag = (property(_method(f)) for f in (numpy.transpose, numpy.real, numpy.imag))
    mT = property(lambda self: numpy.swapaxes(self, -1, -2))

    def copy(self, order: str = "C") -> "Placeholder":
        return Placeholder(self._variable.read(), self._form)

    def __copy__(self) -> "Placeholder":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Placeholder":
        return self.copy()

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return _lower(numpy.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return _lower(numpy.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return _lower(numpy.ravel, self, order).copy()

    def fill(self, value: Any) -> None:
        self[...] = value

    def conj(self) -> "Placeholder":
        return self

    conjugate = conj
    astype = _method(numpy.ndarray.astype)

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_AS_FUNCTION:
            return lambda *args, **kwargs: _lower(getattr(numpy, name), self, *args, **kwargs)
        if not name.startswith("_") and hasattr(numpy.ndarray, name):
            raise refusal(f"an array's .{name} cannot be recorded")
        raise AttributeError(f"an array has no attribute {name!r}")


_CONSTRUCTORS = {numpy.empty, numpy.zeros, numpy.ones, numpy.full, numpy.array}
_SAME_AS_FUNCTION = {
    *("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"),
    *("clip", "cumprod", "cumsum", "diagonal", "dot", "nonzero", "ravel", "repeat", "round"),
    *("argsort", "squeeze", "swapaxes", "take", "trace"),
}
