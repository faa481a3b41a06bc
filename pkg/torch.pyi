# Written by `make generate` from the operator table; edit that instead.
import torch as _torch
from pkg import _typing as _t

def activation(
    data: _t.Input,
    act_type: _t.Literal['relu', 'sigmoid', 'log_sigmoid', 'tanh', 'softrelu', 'softsign', 'mish'] = 'relu',
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def batch_dot(
    a: _t.Input,
    b: _t.Input,
    transpose_a: _t.Flag = False,
    transpose_b: _t.Flag = False,
    forward_stype: _t.Literal['default', 'csr', 'row_sparse'] | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def batch_flatten(
    data: _t.Input,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def batch_norm(
    x: _t.Input,
    gamma: _t.Input,
    beta: _t.Input,
    running_mean: _t.Input,
    running_var: _t.Input,
    eps: _t.Number = 0.001,
    momentum: _t.Number = 0.9,
    fix_gamma: _t.Flag = False,
    use_global_stats: _t.Flag = False,
    output_mean_var: _t.Flag = False,
    axis: _t.Int = 1,
    cudnn_off: _t.Flag | None = False,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _t.Any: ...

def convolution(
    data: _t.Input,
    weight: _t.Input,
    bias: _t.Input | None = None,
    kernel: _t.Ints | None = None,
    stride: _t.Ints | None = None,
    dilate: _t.Ints | None = None,
    pad: _t.Ints | None = None,
    num_filter: _t.Int | None = None,
    num_group: _t.Int = 1,
    workspace: _t.Int | None = None,
    no_bias: _t.Flag | None = None,
    cudnn_tune: _t.Literal['off', 'limited_workspace', 'fastest'] | None = None,
    cudnn_off: _t.Flag = False,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC'] | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def copy(
    data: _t.Input,
    dtype: _t.DType | None | _torch.dtype = None,
    *,
    device: _t.Device | None | _torch.device = None,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
    ctx: _t.Any | None = None,
) -> _torch.Tensor: ...

def deconvolution(
    data: _t.Input,
    weight: _t.Input,
    bias: _t.Input | None = None,
    kernel: _t.Ints | None = None,
    stride: _t.Ints | None = None,
    dilate: _t.Ints | None = None,
    pad: _t.Ints | None = None,
    adj: _t.Ints | None = None,
    target_shape: _t.Ints | None = None,
    num_filter: _t.Int | None = None,
    num_group: _t.Int = 1,
    workspace: _t.Int | None = None,
    no_bias: _t.Flag | None = None,
    cudnn_tune: _t.Literal['off', 'limited_workspace', 'fastest'] | None = None,
    cudnn_off: _t.Flag = False,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC'] | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def dropout(
    data: _t.Input,
    p: _t.Number = 0.5,
    mode: _t.Literal['training', 'always'] = 'training',
    axes: _t.Ints | None = None,
    cudnn_off: _t.Flag | None = False,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
    seed: _t.Seed | None = None,
    offset: _t.Int = 0,
) -> _torch.Tensor: ...

def embedding(
    data: _t.Input,
    weight: _t.Input,
    input_dim: _t.Int | None = None,
    output_dim: _t.Int | None = None,
    dtype: _t.DType | None | _torch.dtype = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def fully_connected(
    x: _t.Input,
    weight: _t.Input,
    bias: _t.Input | None = None,
    num_hidden: _t.Int | None = None,
    no_bias: _t.Flag | None = None,
    flatten: _t.Flag = True,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def gather_nd(
    data: _t.Input,
    indices: _t.Input,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def layer_norm(
    data: _t.Input,
    gamma: _t.Input,
    beta: _t.Input,
    axis: _t.Int = -1,
    eps: _t.Number = 1e-05,
    output_mean_var: _t.Flag = False,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _t.Any: ...

def leaky_relu(
    data: _t.Input,
    gamma: _t.Input | None = None,
    act_type: _t.Literal['leaky', 'elu', 'selu', 'gelu', 'prelu'] = 'leaky',
    slope: _t.Number = 0.25,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def log_softmax(
    data: _t.Input,
    axis: _t.Int = -1,
    length: _t.Input | None = None,
    temperature: _t.Number | None = None,
    use_length: _t.Flag | None = None,
    dtype: _t.DType | None | _torch.dtype = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def masked_log_softmax(
    data: _t.Input,
    mask: _t.Input,
    axis: _t.Int = -1,
    temperature: _t.Number | None = 1.0,
    normalize: _t.Flag = True,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def masked_softmax(
    data: _t.Input,
    mask: _t.Input,
    axis: _t.Int = -1,
    temperature: _t.Number | None = 1.0,
    normalize: _t.Flag = True,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def pick(
    data: _t.Input,
    index: _t.Input,
    axis: _t.Int = -1,
    mode: _t.Literal['raise', 'clip', 'wrap'] = 'raise',
    keepdims: _t.Flag = False,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def pooling(
    data: _t.Input,
    kernel: _t.Ints | None = None,
    stride: _t.Ints | None = None,
    pad: _t.Ints | None = None,
    pool_type: _t.Literal['max', 'avg', 'sum', 'lp'] = 'max',
    pooling_convention: _t.Literal['valid', 'full', 'same', 'ceil'] = 'valid',
    global_pool: _t.Flag = False,
    cudnn_off: _t.Flag = False,
    p_value: _t.Int | None = None,
    count_include_pad: _t.Flag | None = None,
    layout: _t.Literal['NCW', 'NCHW', 'NCDHW', 'NWC', 'NHWC', 'NDHWC'] | None = None,
    dilate: _t.Ints | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def relu(
    data: _t.Input,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def rnn(
    data: _t.Input,
    parameters: _t.Input,
    state: _t.Input | None = None,
    state_cell: _t.Input | None = None,
    sequence_length: _t.Input | None = None,
    mode: _t.Literal['rnn_relu', 'rnn_tanh', 'lstm', 'gru', 'gru_reset_before'] | None = None,
    state_size: _t.Int | None = None,
    num_layers: _t.Int | None = None,
    bidirectional: _t.Flag = False,
    state_outputs: _t.Flag = False,
    p: _t.Number = 0.0,
    use_sequence_length: _t.Flag | None = None,
    projection_size: _t.Int | None = None,
    lstm_state_clip_min: _t.Number | None = None,
    lstm_state_clip_max: _t.Number | None = None,
    lstm_state_clip_nan: _t.Flag | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
    seed: _t.Seed | None = None,
    offset: _t.Int = 0,
) -> _t.Any: ...

def scatter_nd(
    data: _t.Input,
    indices: _t.Input,
    shape: _t.Ints | None = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def sequence_mask(
    data: _t.Input,
    sequence_length: _t.Input | None = None,
    use_sequence_length: _t.Flag | None = None,
    value: _t.Number = 0,
    axis: _t.Int = 0,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def sigmoid(
    data: _t.Input,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def softmax(
    data: _t.Input,
    length: _t.Input | None = None,
    axis: _t.Int = -1,
    temperature: _t.Number | None = None,
    use_length: _t.Flag | None = None,
    dtype: _t.DType | None | _torch.dtype = None,
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _torch.Tensor: ...

def topk(
    data: _t.Input,
    axis: _t.Int | None = -1,
    k: _t.Int = 1,
    ret_typ: _t.Literal['indices', 'value', 'both', 'mask'] = 'indices',
    is_ascend: _t.Flag = False,
    dtype: _t.DType | _torch.dtype = 'int64',
    *,
    out: _t.Out | None = None,
    req: _t.Req = 'write',
) -> _t.Any: ...
