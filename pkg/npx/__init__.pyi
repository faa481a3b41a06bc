# Written by `make generate` from the operator table; edit that instead.
from pkg import _typing as _t
from pkg.npx._devices import asnumpy as asnumpy
from pkg.npx._devices import cpu as cpu
from pkg.npx._devices import gpu as gpu
from pkg.npx._devices import num_gpus as num_gpus
from pkg.npx._devices import waitall as waitall
from pkg.npx._modes import set_np as set_np
from pkg.npx._modes import train_mode as train_mode
from pkg.npx._transforms import infer as infer
from pkg.npx._transforms import prepare as prepare
from pkg.npx._transforms import vjp as vjp

def copy(
    data: _t.Input,
    dtype: _t.DType | None = None,
    *,
    device: _t.Device | None = None,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
    ctx: _t.Any | None = None,
) -> _t.Array: ...

def dropout(
    data: _t.Input,
    p: _t.Number = 0.5,
    mode: _t.Literal['training', 'always'] = 'training',
    axes: _t.Ints | None = None,
    cudnn_off: _t.Flag | None = False,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
    seed: _t.Number | None = None,
    offset: _t.Int = 0,
) -> _t.Array: ...
