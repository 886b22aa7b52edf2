"""Takes work out of the steps of a recurrent network, whose products have few rows each.

The inputs of all steps are multiplied before the loop, the other weights are packed there, and the
weights' gradient is one product for many steps.
"""

from __future__ import annotations

from headrace._src.core import dtypes, shapes
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.types import INDEX, VARIABLE, TensorType, role_of
from headrace._src.passes.editing import Builder, maker, number_in, rewrite, users_in
from headrace._src.passes.layers import dense_attrs
from headrace._src.prims.arithmetic import Add, Less, Maximum
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import If, While
from headrace._src.prims.layers import DenseLayer, PackWeights
from headrace._src.prims.layout import Constant, Reshape, Room
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.slicing import Slice, UpdateSlice

_SMALLEST_WEIGHTS = 1 << 13  # Smaller ones stay in the first cache as they are.
_MOST_ROWS = 128  # With more in a step, its products are efficient already.
_GATHERED_ROWS = 512
_ROOM = 1 << 24  # Elements, for the products of all steps' inputs.


def speed_up_recurrences(function: Function) -> bool:
    """Changes the function, and returns whether it did."""

    def improve(build: Builder, op: Op) -> list[Value] | None:
        if op.primitive is not While:
            return None
        body: Region = op.attrs["body"]
        if not any(inner.primitive in (Matmul, DenseLayer) for inner in body.ops):
            return None
        changed = _prepare_products(build, op, function)
        sums = _sums_of_products(op)
        gathered = [_gather_rows(build, op, products) for products in sums]
        build.region.ops.append(op)
        results = list(op.results)
        for places, left in zip(sums, gathered, strict=True):
            totals = _with_rows(build, [results[place] for place in places], *left)
            for place, total in zip(places, totals, strict=True):
                results[place] = total
        changes.append(changed or bool(sums))
        return results

    changes: list[bool] = []
    rewrite(function, improve)
    return any(changes)


def _has_few_rows(x: Value) -> bool:
    return (shapes.static_size(x.shape[:-1]) or 0) <= _MOST_ROWS


def _sequence_of(x: Value, loop: Op) -> Op | None:
    """The slice that takes `x` from a sequence, if the loop may be expected to take all of that."""
    reshape = maker(x, Reshape)
    row = reshape and maker(reshape.operands[0], Slice)
    if not row or len(row.operands) != 2 or not shapes.is_static(x.shape):
        return None
    (condition, body), sequence = loop.regions, row.operands[0]
    is_row = row.results[0].shape == (1, *x.shape) and sequence.shape[1:] == x.shape
    if sequence.region is body or not is_row or row.attrs["starts"] != (None, *[0] * len(x.shape)):
        return None
    tests = [op for op in condition.walk() if op.primitive not in (If, Constant)]
    limits = {op.primitive is Less and number_in(op.operands[1]) for op in tests}
    return row if limits == {sequence.shape[0]} and set(row.attrs["steps"]) == {1} else None


def _prepare_products(before: Builder, loop: Op, function: Function) -> bool:
    body: Region = loop.attrs["body"]
    inside = list(body.walk())
    # Nothing else can assign a Variable that the function has locked, unless it waits.
    runs_others = any(
        op.primitive.effects_of(op) & (Effect.HOST | Effect.WRITES) and op.primitive is not Write
        for op in inside
    ) or not all(op.primitive.can_lower(op) for op in inside)
    written = {op.operands[0].type for op in inside if op.primitive is Write}
    packed: dict[tuple[Value, str], Value] = {}

    def replace(build: Builder, op: Op) -> list[Value] | None:
        attrs = dense_attrs(op) if build.region is body else None
        if not attrs or attrs["layout"] == "packed" or not _has_few_rows(op.operands[0]):
            return None
        x, weights, *bias = op.operands
        read = maker(weights, Read) if weights.region is body else None
        source = read.operands[0] if read else weights
        if source.region is body or shapes.typical_size(weights.shape) < _SMALLEST_WEIGHTS:
            return None
        is_given = source in function.parameters and role_of(source.type.dtype) == VARIABLE
        if read and (runs_others or not is_given or source.type in written):
            return None
        row, columns = _sequence_of(x, loop), attrs["shape"][1]
        if (
            row
            and not bias
            and shapes.typical_size([*row.operands[0].shape[:-1], columns]) <= _ROOM
        ):
            matrix = before(Read, source, **read.attrs) if read else source
            steps = before(DenseLayer, row.operands[0], matrix, **attrs)
            block = row.attrs | {"sizes": (1, *op.results[0].shape)}
            found = build(Slice, steps, row.operands[1], **block)
            return [build.reshape(found, op.results[0].shape)]
        key = source, attrs["layout"]
        if key not in packed:
            matrix = before(Read, source, **read.attrs) if read else source
            packed[key] = before(PackWeights, matrix, transposed=key[1] == "transposed")
        return [build(DenseLayer, x, packed[key], *bias, **attrs | {"layout": "packed"})]

    return rewrite(body, replace)


def _product_added(body: Region, place: int) -> Op | None:
    add = maker(body.results[place], Add)
    others = [v for v in add.operands if v is not body.parameters[place]] if add else []
    return maker(others[0], Matmul) if len(others) == 1 else None


def _sums_of_products(loop: Op) -> list[dict[int, Op]]:
    """For each `b`, the carried values that are only ever added some `transpose(a) @ b` to."""
    condition, body = loop.regions
    users, tested = users_in(body), users_in(condition)
    found: dict[Value, dict[int, Op]] = {}
    for place, total in enumerate(body.parameters):
        product = _product_added(body, place)
        if product is None or product.attrs != {"transpose_a": True, "transpose_b": False}:
            continue
        (term,), a = product.results, product.operands[0]
        is_private = all(len(users[value]) == 1 for value in (total, term, body.results[place]))
        if is_private and not tested[condition.parameters[place]] and term.region is body:
            size = shapes.static_size(total.shape) or 0
            is_plain = term.type == total.type and total.type.dtype in (
                dtypes.float32,
                dtypes.float64,
            )
            if (
                is_plain
                and size >= _SMALLEST_WEIGHTS
                and len(total.shape) == 2
                and _has_few_rows(a)
            ):
                found.setdefault(product.operands[1], {})[place] = product
    return list(found.values())


def _with_rows(build: Builder, totals: list[Value], used: Value, *buffers: Value) -> list[Value]:
    """Each total plus the product of its gathered rows. The last buffer serves them all."""
    *lefts, right = (
        build(Slice, x, used, starts=(0, 0), sizes=(None, x.shape[1]), steps=(1, 1))
        for x in buffers
    )
    products = [build(Matmul, x, right, transpose_a=True, transpose_b=False) for x in lefts]
    return [build(Add, total, product) for total, product in zip(totals, products, strict=True)]


def _gather_rows(before: Builder, loop: Op, products: dict[int, Op]) -> list[Value]:
    """Has the loop carry a count and buffers of rows, and gives what it leaves of them.

    The `products` are added to the carried values at their places, and share their right operand.
    """
    (condition, body), last = loop.regions, list(products.values())[-1]
    totals = [body.parameters[place] for place in products]
    operands = [*(product.operands[0] for product in products.values()), last.operands[1]]
    dtype = last.results[0].type.dtype

    def empty(build: Builder, rows: Value) -> list[Value]:
        rooms = [build(Room, rows, shape=(None, x.shape[1]), dtype=dtype) for x in operands]
        return [build.constant(0, dtypes.int64), *rooms]

    types = [INDEX, *(TensorType(dtype, (None, x.shape[1])) for x in operands)]
    loop.operands += empty(before, before.constant(_GATHERED_ROWS, dtypes.int64))
    used, *buffers = (body.add_parameter(type_) for type_ in types)
    for type_ in types:
        condition.add_parameter(type_)
    results = [Value(type_, before.region, loop) for type_ in types]
    loop.results += results

    dropped = {*products.values(), *(body.results[place].op for place in products)}
    body.ops = [op for op in body.ops if op not in dropped]
    build, full, has_room = Builder(body, last), Region(), Region()
    count = build.dims(operands[0])[0]
    rows = build.constant(count, dtypes.int64) if isinstance(count, int) else count
    most = build.constant(_GATHERED_ROWS, dtypes.int64)
    flush = Builder(full, last)
    full.results = [
        *_with_rows(flush, totals, used, *buffers),
        *empty(flush, flush(Maximum, rows, most)),
    ]
    has_room.results = [*totals, used, *buffers]
    is_full = build(Less, most, build(Add, used, rows))
    found = iter(build(If, is_full, then=full, otherwise=has_room))
    for place in products:
        body.results[place] = next(found)
    used, *buffers = found
    body.results.append(build(Add, used, rows))
    for buffer, x in zip(buffers, operands, strict=True):
        block = build.reshape(x, [count, x.shape[1]])  # It raises as the product would.
        body.results.append(build(UpdateSlice, buffer, block, used, starts=(None, 0), steps=(1, 1)))
    return results
