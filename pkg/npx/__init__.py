"""Operators beyond NumPy's, with MXNet 2.0's names."""

from pkg import ffi as _ffi
from pkg.npx import _compile
from pkg.npx import sparse as sparse
from pkg.npx._compile import compile as compile
from pkg.npx._devices import asnumpy as asnumpy
from pkg.npx._devices import cpu as cpu
from pkg.npx._devices import gpu as gpu
from pkg.npx._devices import num_gpus as num_gpus
from pkg.npx._devices import waitall as waitall
from pkg.npx._modes import set_np as set_np
from pkg.npx._modes import train_mode as train_mode
from pkg.npx._rnn_weights import rnn_pack as rnn_pack
from pkg.npx._rnn_weights import rnn_unpack as rnn_unpack
from pkg.npx._transforms import infer as infer
from pkg.npx._transforms import prepare as prepare
from pkg.npx._transforms import vjp as vjp

_ffi.bind().install(globals(), sparse=sparse._through, compile=_compile._through)
