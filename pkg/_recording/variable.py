"""NumPy's arrays change and share memory, and a program's tensors do neither.

A variable is the tensor that an array holds now. A write gives it a new one, and is carried back to
the array that it is a view of. That array's other views are made again when they are next read.
"""

from collections.abc import Callable
from types import TracebackType

from pkg._recording.errors import describe_line, refusal, users_line
from pkg._recording.graph import Tensor

Forward = Callable[[Tensor], Tensor]  # from the base to the view
Backward = Callable[[Tensor, Tensor], Tensor]  # from the base and the changed view to the new base


class _Memory:
    """Common to all variables that may overlap."""

    writes = 0
    last_write: TracebackType | None = None
    input: str | None = None


class Variable:
    __slots__ = ("_link", "_memory", "_tensor", "_writes")

    def __init__(self, tensor: Tensor, memory: _Memory | None = None) -> None:
        self._tensor, self._memory = tensor, memory or _Memory()
        self._writes = self._memory.writes  # those that `_tensor` accounts for
        self._link: tuple[Variable, Forward, Backward | None] | None = None

    @classmethod
    def of_input(cls, tensor: Tensor) -> "Variable":
        variable = cls(tensor)
        variable._memory.input = tensor.name
        return variable

    def view(self, forward: Forward, backward: Backward | None) -> "Variable":
        """It is read-only without `backward`."""
        view = Variable(forward(self.read()), self._memory)
        view._link = self, forward, backward
        return view

    def view_or_copy(self, tensor: Tensor) -> "Variable":
        """Where NumPy chooses by the strides. After a write to one, the other cannot be read."""
        return Variable(tensor, self._memory)

    def read(self) -> Tensor:
        if not self._tensor.graph.is_open:
            raise refusal(
                "this placeholder was kept from another recording: "
                "pass state to the function as an argument, and return the new state"
            )
        if self._writes != self._memory.writes:
            self._catch_up()
        return self._tensor

    def _catch_up(self) -> None:
        stale, variable, memory = [], self, self._memory
        while variable._writes != memory.writes:
            if not variable._link:
                raise refusal(
                    "whether an earlier write reaches this array depends on the strides, as after "
                    f"a reshape: use .copy(). The write is at{describe_line(memory.last_write)}\n"
                    "and the array is read at"
                )
            stale.append((variable, variable._link[1]))
            variable = variable._link[0]
        tensor = variable._tensor
        for variable, forward in reversed(stale):
            variable._tensor = tensor = forward(tensor)
            variable._writes = memory.writes

    def write(self, tensor: Tensor) -> None:
        """`tensor` has this variable's shape and dtype."""
        if self._memory.input is not None:
            raise refusal(
                f"this writes into the input {self._memory.input!r}, which a program leaves alone: "
                "work on a .copy(), or write `x = x + y` for `x += y`, and return the result"
            )
        if tensor is self.read():
            return
        changes, variable = [(self, tensor)], self
        while variable._link:
            variable, _, backward = variable._link
            if not backward:
                raise ValueError("assignment destination is read-only")
            changes.append((variable, tensor := backward(variable.read(), tensor)))
        self._memory.writes += 1
        self._memory.last_write = users_line()
        for variable, tensor in changes:
            variable._tensor, variable._writes = tensor, self._memory.writes
