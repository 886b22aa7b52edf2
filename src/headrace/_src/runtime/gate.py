"""The CPython builtins through which Python calls machine code and reaches native cells.

One builtin serves every compiled function: it is bound to a `CallPlan` that says what to check,
what to call and what to build.
"""

from __future__ import annotations

from headrace._src.kernel.subset import call_pointer, inline, kernel, null, view
from headrace._src.kernel.types import Bytes, Ptr, Struct
from headrace._src.runtime import blocks, cpython, float_mode, marshal, threads
from headrace._src.runtime.cpython import NumpyArray, Object
from headrace._src.runtime.records import NUMBER, UNKNOWN, Field, Layout, field_at
from headrace._src.runtime.structs import Block, Context, payload, world


class CallPlan(Struct):
    code: Bytes  # `(context, linkage, arguments, results) -> bool`
    linkage: Object
    arguments: Layout
    results: Layout
    given: int  # How many arguments the caller gives. The rest are `captures`.
    captures: Object
    takes: Object  # The class of the arguments, beside users' arrays; or null for our own.
    gives: Object  # The class of the results, or null for arrays.
    single: int  # Gives its one result, not a tuple.
    for_user: int  # Gives arrays that nothing else holds, and NumPy scalars for rank 0.
    flagged: int  # The first result is a bool. If it is false, gives None; else the others.


@inline
def _data_of(array: Object) -> Bytes:
    return view(NumpyArray, array).data


@kernel
def _unbox(plan: CallPlan, field: Field, item: Object) -> Object:
    """An argument's array, borrowed; null if the plan was not made for it."""
    if plan.takes and item.type == world().ndarray:
        is_plain = field.element == NUMBER and field.rank != UNKNOWN
        if not is_plain or view(NumpyArray, item).descr != field.descr:
            return null(Object)
    elif plan.takes:
        if item.type != plan.takes:
            return null(Object)
        dtype = cpython.PyObject_GetAttr(item, world().dtype_name)
        cpython.Py_DecRef(dtype)
        if dtype != field.dtype:
            return null(Object)
        item = cpython.PyObject_GetAttr(item, world().value_name)
        cpython.Py_DecRef(item)
    return item if item and marshal.fits(field, item) else null(Object)


@inline
def _unshare(context: Context, field: Field, array: NumpyArray, record: Bytes) -> bool:
    """The function may keep its argument, and the user may then change the array."""
    data = view(Ptr[Bytes], record + field.offset)
    if field.rank == 0 or data[0] != array.data:
        return True
    size, owner = field.item_size, view(Ptr[Block], record) + field.owner
    for axis in range(field.rank):
        size *= array.dims[axis]
    blocks.release(context, owner[0])
    owner[0] = blocks.new_string(context, array.data, size)
    data[0] = payload(owner[0])
    return bool(owner[0])


@kernel
def _result(plan: CallPlan, place: int, record: Bytes) -> Object:
    field = field_at(plan.results, place)
    array = marshal.get(field, record, plan.for_user != 0)
    if array and plan.for_user:
        array = call_pointer(world().numpy_api[cpython.RETURN], Object, array)
    if not array or not plan.gives:
        return array
    tensor = cpython.PyType_GenericAlloc(plan.gives, 0)
    if tensor:
        cpython.PyObject_GenericSetAttr(tensor, world().value_name, array)
        cpython.PyObject_GenericSetAttr(tensor, world().dtype_name, field.dtype)
    cpython.Py_DecRef(array)
    return tensor


@kernel
def _results(plan: CallPlan, record: Bytes) -> Object:
    if plan.flagged and not record[field_at(plan.results, 0).offset]:
        cpython.Py_IncRef(world().none)
        return world().none
    if plan.single:
        return _result(plan, plan.flagged, record)
    items = cpython.PyTuple_New(plan.results.count - plan.flagged)
    for place in range(plan.results.count - plan.flagged if items else 0):
        item = _result(plan, plan.flagged + place, record)
        if not item:
            cpython.Py_DecRef(items)
            return item
        cpython.PyTuple_SetItem(items, place, item)
    return items


@kernel
def finish(context: Context, record: Block, result: Object) -> Object:
    """Ends a builtin: drops `record`, and raises if `result` is null."""
    if not result and not context.saved_state:
        threads.catch(context)
    blocks.release(context, record)
    if not result:
        return threads.leave_raising(context)
    threads.leave(context)
    return result


@inline
def _declined() -> Object:
    cpython.Py_IncRef(world().not_implemented)
    return world().not_implemented


@kernel
def call(bound: Object, given: Ptr[Object], count: int) -> Object:
    plan = view(CallPlan, _data_of(cpython.PyTuple_GetItem(bound, 0)))
    if count != plan.given:
        return _declined()
    context = threads.enter()
    if not context:
        return null(Object)
    arguments = blocks.allocate(context, plan.arguments.size, plan.arguments.handles)
    for place in range(plan.arguments.count if arguments else 0):
        field = field_at(plan.arguments, place)
        if place >= count:
            item = cpython.PyTuple_GetItem(plan.captures, place - count)
        else:
            item = _unbox(plan, field, given[place])
            if not item:
                declined = null(Object) if cpython.PyErr_Occurred() else _declined()
                return finish(context, arguments, declined)
        is_users = place < count and bool(plan.takes) and item == given[place]
        if not marshal.put(context, field, item, payload(arguments)) or (
            is_users and not _unshare(context, field, view(NumpyArray, item), payload(arguments))
        ):
            return finish(context, arguments, null(Object))
    results = blocks.allocate(context, plan.results.size, plan.results.handles)
    done = bool(arguments) and bool(results)
    if done:
        done = call_pointer(
            plan.code, bool, context, plan.linkage, payload(arguments), payload(results)
        )
    threads.let_go(context)
    blocks.release(context, arguments)
    threads.attach(context)
    return finish(context, results, _results(plan, payload(results)) if done else null(Object))


@kernel
def run_eager_rule(quiet: Object, given: Ptr[Object], count: int, names: Object) -> Object:
    """The quick form of `core.floats.run`, bound to its `QUIET`."""
    variables = cpython.PyContext_Copy(quiet)
    if not variables:
        return variables
    cpython.PyContext_Enter(variables)
    outer = float_mode.flush()
    result = cpython.PyObject_Vectorcall(given[0], given + 1, count - 1, names)
    float_mode.restore(outer)
    cpython.PyContext_Exit(variables)
    cpython.Py_DecRef(variables)
    return result
