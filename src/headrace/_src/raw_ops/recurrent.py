"""Entries for the ops that run a recurrent layer over a whole sequence, time first."""

from __future__ import annotations

from typing import Any

from headrace._src.core.errors import ShapeError, UnimplementedError
from headrace._src.ops.elementwise import clip_by_value
from headrace._src.ops.joining import concat, split, stack, unstack
from headrace._src.ops.linear.products import matmul
from headrace._src.ops.neural.activations import relu
from headrace._src.ops.sequences import scan
from headrace._src.ops.transcendental import sigmoid, tanh
from headrace._src.raw_ops.table import entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def _block_lstm(order: str, inputs: Any, forget_bias: float, clip: float, peeps: bool) -> Any:
    """`order` has a letter for each gate, as they lie in the weights."""
    length, x, first_cell, first_hidden, w, wci, wcf, wco, b = inputs
    steps, batch, depth = shaping.dims_of(x)
    used, units = shaping.to_dim(length), shaping.dims_of(first_cell)[1]
    check((used >= 0) & (used <= steps), "`seq_len_max` must lie within the sequence.")
    recurrent = w[depth:]

    def step(before: Any, projected: Tensor) -> Any:
        cell, hidden = before[1], before[6]
        gates = dict(zip(order, split(projected + hidden @ recurrent, 4, 1), strict=True))
        i = sigmoid(gates["i"] + cell * wci if peeps else gates["i"])
        f = sigmoid((gates["f"] + cell * wcf if peeps else gates["f"]) + forget_bias)
        candidate = tanh(gates["c"])
        cell = candidate * i + cell * f
        if clip > 0:
            cell = clip_by_value(cell, -clip, clip)
        o, squashed = sigmoid(gates["o"] + cell * wco if peeps else gates["o"]), tanh(cell)
        return i, cell, f, o, candidate, squashed, squashed * o

    found = scan(step, x[:used] @ w[:depth] + b, (*[first_cell] * 6, first_hidden))
    rest = shaping.zeros([steps - used, batch, units], x.dtype)
    return tuple(shaping.reshape(concat([part, rest], 0), [steps, batch, units]) for part in found)


@entry("BlockLSTM")
def _version_1(
    length: Any, x: Any, c: Any, h: Any, w: Any, wci: Any, wcf: Any, wco: Any, b: Any,
    *, forget_bias: float, cell_clip: float, use_peephole: bool,
) -> Any:  # fmt: skip
    inputs = length, x, c, h, w, wci, wcf, wco, b
    return _block_lstm("icfo", inputs, forget_bias, cell_clip, use_peephole)


@entry("BlockLSTMV2")
def _version_2(
    length: Any, x: Any, c: Any, h: Any, w: Any, wci: Any, wcf: Any, wco: Any, b: Any,
    *, cell_clip: float, use_peephole: bool,
) -> Any:  # fmt: skip
    return _block_lstm("ifco", (length, x, c, h, w, wci, wcf, wco, b), 0.0, cell_clip, use_peephole)


def _cudnn_step(mode: str, state: Any, given: Tensor, fed_back: Tensor) -> tuple[Tensor, Tensor]:
    hidden, cell = state
    if mode == "lstm":
        i, f, candidate, o = split(given + fed_back, 4, 1)
        cell = sigmoid(f) * cell + sigmoid(i) * tanh(candidate)
        return sigmoid(o) * tanh(cell), cell
    if mode == "gru":
        (r, z, candidate), (r_back, z_back, back) = split(given, 3, 1), split(fed_back, 3, 1)
        kept = sigmoid(z + z_back)
        return kept * hidden + (1 - kept) * tanh(candidate + sigmoid(r + r_back) * back), cell
    return (relu if mode == "rnn_relu" else tanh)(given + fed_back), cell


@entry("CudnnRNN")
def _cudnn_rnn(
    x: Tensor, input_h: Tensor, input_c: Tensor, params: Tensor, *, rnn_mode: str, is_training: bool
) -> Any:
    """One layer. `params` has the input's matrix, the state's, and then a bias for each."""
    layers, _, units = shaping.dims_of(input_h)
    if rnn_mode not in _GATES or (isinstance(layers, int) and layers != 1):
        raise UnimplementedError(f"Headrace has `CudnnRNN` for one layer of {', '.join(_GATES)}.")
    width, depth = _GATES[rnn_mode] * units, shaping.dims_of(x)[2]
    sizes = [width * depth, width * units, width, width]
    check(
        shaping.dims_of(params)[0] == sum(sizes), lambda: ShapeError("`params` has a wrong size.")
    )
    forward, back, forward_bias, back_bias = split(params, stack(sizes))
    forward, back = shaping.reshape(forward, [width, depth]), shaping.reshape(back, [width, units])

    def step(state: Any, given: Tensor) -> Any:
        fed_back = matmul(state[0], back, transpose_b=True) + back_bias
        return _cudnn_step(rnn_mode, state, given, fed_back)

    (first,), nothing = unstack(input_h, 1), shaping.zeros([0], x.dtype)
    start = first, input_c[0] if rnn_mode == "lstm" else nothing
    hidden, cell = scan(step, matmul(x, forward, transpose_b=True) + forward_bias, start)
    return hidden, hidden[-1:], cell[-1:] if rnn_mode == "lstm" else nothing, nothing
