"""Slices and concatenations that see through each other.

A streaming model updates its state by many small scatters, and reads between them. Done this way,
only the last version of the state is ever put together.
"""

from collections.abc import Sequence

import numpy

from pkg.onnx._values import Tensor, check_size, origin, remember


def _view(x: Tensor, axis: int, places: range) -> Tensor:
    if places == range(x.shape[axis]):
        return x
    if len(places) <= 1:  # its step and ends may be any 64-bit numbers
        places = range(places[0], places[0] + 1) if places else range(0)
    stop = places.stop if places.stop >= 0 else None
    return x[(slice(None),) * axis + (slice(places.start, stop, places.step),)]


def _pieces(x: Tensor, axis: int, start: int, stop: int) -> list[Tensor]:
    """A run of `x`, as views of what it was joined from."""
    made = origin(x)
    is_joined = made and made.op_type == "Concat" and made.attributes["axis"] == axis
    found = []
    for piece in made.inputs if made and is_joined else [x]:
        size = piece.shape[axis]
        if places := range(max(start, 0), min(stop, size)):
            found.append(_view(piece, axis, places))
        start, stop = start - size, stop - size
    return found


def cut(x: Tensor, axis: int, places: range) -> Tensor:
    made = origin(x)
    if made and made.op_type == "Concat" and places.step == 1 and len(places) < x.shape[axis]:
        pieces = _pieces(x, axis, places.start, places.stop)
        if len(pieces) == 1:
            return pieces[0]
    return _view(x, axis, places)


def join(pieces: Sequence[Tensor], axis: int) -> Tensor:
    pieces = [piece for piece in pieces if piece.shape[axis]] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    check_size([sum(piece.size for piece in pieces)], *pieces)
    whole = numpy.concatenate(pieces, axis)
    remember(whole, "Concat", pieces, axis=axis)
    return whole


def replace_box(x: Tensor, corner: Sequence[int], box: Tensor, axis: int = 0) -> Tensor:
    """`x` with `box`, which has as many axes, put at `corner`."""
    if axis == len(corner):
        return box
    start, stop = corner[axis], corner[axis] + box.shape[axis]
    middle = replace_box(cut(x, axis, range(start, stop)), corner, box, axis + 1)
    before, after = _pieces(x, axis, 0, start), _pieces(x, axis, stop, x.shape[axis])
    return join([*before, middle, *after], axis)
