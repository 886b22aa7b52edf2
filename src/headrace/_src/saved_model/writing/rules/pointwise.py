"""Rules for the primitives that work on each element alone."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.prims import arithmetic as basic
from headrace._src.prims import conversion, higher_functions, markers, special
from headrace._src.prims import transcendental as tr
from headrace._src.prims.control import Usually
from headrace._src.raw_ops.arithmetic import RARE_FUNCTIONS
from headrace._src.saved_model.writing.graph import Graph, Output
from headrace._src.saved_model.writing.rules import rule, same

same(
    {
        basic.Add: "AddV2", basic.Subtract: "Sub", basic.Multiply: "Mul", basic.Divide: "RealDiv",
        basic.FloorDivide: "FloorDiv", basic.FloorMod: "FloorMod", basic.Negative: "Neg",
        basic.Sign: "Sign", basic.Absolute: "Abs", basic.Sqrt: "Sqrt",
        basic.Maximum: "Maximum", basic.Minimum: "Minimum",
        basic.Floor: "Floor", basic.Ceil: "Ceil", basic.Round: "Round",
        basic.Equal: "Equal", basic.Less: "Less", basic.LessEqual: "LessEqual",
        basic.ShiftLeft: "LeftShift", basic.ShiftRight: "RightShift",
        special.Sigmoid: "Sigmoid", special.Relu: "Relu", "relu6": "Relu6", "softplus": "Softplus",
        tr.Exp: "Exp", tr.Expm1: "Expm1", tr.Log: "Log", tr.Log1p: "Log1p", tr.Power: "Pow",
        tr.Sin: "Sin", tr.Cos: "Cos", tr.Tan: "Tan", tr.Asin: "Asin", tr.Acos: "Acos",
        tr.Atan: "Atan", tr.Atan2: "Atan2", tr.Sinh: "Sinh", tr.Cosh: "Cosh", tr.Tanh: "Tanh",
        tr.Asinh: "Asinh", tr.Acosh: "Acosh", tr.Atanh: "Atanh",
        tr.Erf: "Erf", tr.Erfc: "Erfc", tr.Lgamma: "Lgamma",
        higher_functions.NextAfter: "NextAfter", higher_functions.BesselI0e: "BesselI0e",
        higher_functions.BesselI1e: "BesselI1e", markers.StopGradient: "StopGradient",
        higher_functions.Igamma: "Igamma", higher_functions.Igammac: "Igammac",
        higher_functions.Zeta: "Zeta",
    }
)  # fmt: skip
same({name: op for op, name in RARE_FUNCTIONS.items()})

for _primitive, _names in {
    basic.And: ("LogicalAnd", "BitwiseAnd"),
    basic.Or: ("LogicalOr", "BitwiseOr"),
    basic.Xor: ("NotEqual", "BitwiseXor"),
}.items():
    rule(_primitive)(lambda g, *xs, names=_names: g(names[not xs[0].dtype.is_bool], *xs))


@rule(basic.Not)
def _not(g: Graph, x: Output) -> Output:
    if not x.dtype.is_bool:
        return g("Invert", x)
    # TensorFlow's optimiser would turn `not a < b` into `a >= b`, which differs for NaN.
    return g("Equal", x, False)


@rule(basic.Select)
def _select(g: Graph, condition: Output, x: Output, y: Output) -> Output:
    return g("SelectV2", condition, x, y)


@rule(higher_functions.Betainc)
def _betainc(g: Graph, *operands: Output) -> Output:
    return g("Betainc", *g.broadcast(*operands))


@rule(Usually)
def _usually(g: Graph, condition: Output) -> Output:
    return condition


@rule("fake_quant")
def _fake_quant(g: Graph, x: Output, low: Output, high: Output, *, levels: range) -> Output:
    how = {"num_bits": levels[-1].bit_length(), "narrow_range": bool(levels[0])}
    if low.rank:
        return g("FakeQuantWithMinMaxVarsPerChannel", x, low, high, **how)
    return g("FakeQuantWithMinMaxVars", x, low, high, **how)


@rule(conversion.Cast)
def _cast(g: Graph, x: Output, *, dtype: DType, is_size: bool = False) -> Output:
    if x.dtype.is_complex and dtype.is_bool:
        return g("NotEqual", x, 0)
    made = g.cast(x, dtype)
    return _checked_size(g, x, made) if is_size else made


def _checked_size(g: Graph, wide: Output, narrow: Output) -> Output:
    """The check goes wherever the size does, so one that is unused cannot fail."""
    if narrow.node is None or narrow.node.signature.name != "Cast":
        return narrow  # It is from a `Shape` of int32, which checks by itself.
    fits = g("Less", wide, 2**31)
    fits = fits if wide.shape == () else g("All", fits, [0])
    g("Assert", fits, [g.constant("A size does not fit int32. Pass `out_type=tf.int64`."), wide])
    check = g.nodes[-1]
    checked = g("Identity", narrow)
    checked.node.after.append(check)
    return checked


@rule(conversion.Bitcast)
def _bitcast(g: Graph, x: Output, *, dtype: DType) -> Output:
    return g("Bitcast", x, type=dtype)


@rule(conversion.MakeComplex)
def _complex(g: Graph, real: Output, imag: Output) -> Output:
    whole = dtypes.complex128 if real.dtype is dtypes.float64 else dtypes.complex64
    return g("Complex", real, imag, Tout=whole)


@rule(conversion.ComplexPart)
def _part(g: Graph, x: Output, *, part: str) -> Output:
    return g("Real" if part == "real" else "Imag", x, Tout=x.dtype.real_dtype)


@rule(tr.Hypot)
def _hypot(g: Graph, x: Output, y: Output) -> Output:
    wide = dtypes.float32 if x.dtype.is_half else x.dtype
    return g.cast(
        g("ComplexAbs", _complex(g, g.cast(x, wide), g.cast(y, wide)), Tout=wide), x.dtype
    )


def _along_last(name: str) -> Any:
    def apply(g: Graph, x: Output, *, axis: int) -> Output:
        order = list(range(x.rank))
        order[axis], order[-1] = order[-1], order[axis]
        return g.transpose(g(name, g.transpose(x, order)), order)

    return apply


rule("softmax")(_along_last("Softmax"))
rule("log_softmax")(_along_last("LogSoftmax"))
