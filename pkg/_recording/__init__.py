"""Records NumPy and `npx` code as the steps of a program."""

# These fill in the placeholder's table of NumPy's functions.
from pkg._recording import creation, elementwise, indexing, products, reductions, shapes  # noqa: F401
from pkg._recording.errors import NeedsValue
from pkg._recording.operators import step
from pkg._recording.placeholder import Placeholder
from pkg._recording.recorder import record

__all__ = ["NeedsValue", "Placeholder", "record", "step"]
