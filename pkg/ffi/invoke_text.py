"""`pkg.invoke`: the text interface with nothing in front of it."""

from typing import Any

from pkg.ffi import outputs, text
from pkg.ffi.arrays import as_array, as_input
from pkg.ffi.table import find_op


def _encode(value: Any) -> bytes:
    encoded = str(value).encode()
    if b"\0" in encoded:
        raise ValueError(f"invoke: text must not contain a NUL character, got {value!r}")
    return encoded


def invoke_text(name: str, inputs: tuple[Any, ...], out: Any, keywords: dict[str, Any]) -> Any:
    op = find_op(_encode(name))
    outputs.check_req(op.name, out, str(keywords.get("req", "write")).strip())
    keys, values = [*map(_encode, keywords)], [*map(_encode, keywords.values())]
    call = text.Request(op.name.encode(), keys, values)
    if len(inputs) > len(op.inputs) or (op.splits and not inputs):
        raise TypeError(f"{op.name}: takes {len(op.inputs)} input arrays, got {len(inputs)}")
    if op.splits and out is None:
        return text.split(call, as_array(inputs[0]), None)
    arrays = [
        None if value is None else as_input(op.name, arg.name, value, arg.keeps_doubles)
        for arg, value in zip(op.inputs, inputs, strict=False)
    ]
    if out is None:
        return text.run(call, arrays, None)
    targets = outputs.PlainOutputs(op.name, out)
    text.run(call, arrays, tuple(targets.arrays))
    targets.finish()
    return out
