"""Between NumPy arrays and the fields of a record. All of it needs the GIL.

A function that fails leaves a Python exception pending, or none if memory ran out.
"""

from __future__ import annotations

from headrace._src.kernel.subset import call_pointer, copy_bytes, inline, kernel, null, stack, view
from headrace._src.kernel.types import I32, Bytes, Ptr
from headrace._src.runtime import blocks, cpython, float_mode, threads
from headrace._src.runtime.cpython import NumpyArray, Object
from headrace._src.runtime.records import NUMBER, PYTHON, STRING, UNKNOWN, Field
from headrace._src.runtime.structs import (
    FOREIGN,
    Block,
    Context,
    as_object,
    handles_in,
    length_of,
    payload,
    world,
)

# Up to this many bytes are copied, which is cheaper than sharing them.
_SMALL = 256


@kernel
def _drop_capsule(capsule: Object) -> None:
    pending: Ptr[Object] = stack(Object, 3)
    cpython.PyErr_Fetch(pending, pending + 1, pending + 2)
    context = threads.enter()
    if context:
        blocks.release(context, block_in(capsule))
        threads.leave(context)
    cpython.PyErr_Restore(pending[0], pending[1], pending[2])


@inline
def block_in(capsule: Object) -> Block:
    return view(Block, cpython.PyCapsule_GetPointer(capsule, null(Bytes)))


@kernel
def to_capsule(block: Block) -> Object:
    """A Python object that holds a new reference to a block."""
    capsule = cpython.PyCapsule_New(view(Bytes, block), null(Bytes), view(Bytes, _drop_capsule))
    if capsule:
        blocks.retain(block)
    return capsule


@kernel
def fits(field: Field, item: Object) -> bool:
    """Whether `item` is an array of the field's shape."""
    array = view(NumpyArray, item)
    if item.type != world().ndarray or field.rank not in (UNKNOWN, array.rank):
        return False
    for axis in range(field.rank):
        if field.dims[axis] not in (UNKNOWN, array.dims[axis]):
            return False
    return True


@kernel
def _put_element(context: Context, field: Field, item: Object, place: Ptr[Block]) -> bool:
    if not item or item == world().none:
        return True
    if field.element == STRING:
        data: Ptr[Bytes] = stack(Bytes, 1)
        size: Ptr[int] = stack(int, 1)
        if cpython.PyBytes_AsStringAndSize(item, data, size):
            return False
        place[0] = blocks.new_string(context, data[0], size[0])
    elif field.element == PYTHON:
        place[0] = blocks.wrap_object(context, item)
    else:
        capsule = cpython.PyObject_GetAttr(item, world().native_name)
        if not capsule:
            return False
        place[0] = block_in(capsule)
        blocks.retain(place[0])
        cpython.Py_DecRef(capsule)
    return bool(place[0])


@kernel
def _put_dense(context: Context, field: Field, array: NumpyArray, record: Bytes) -> bool:
    owner = view(Ptr[Block], record) + field.owner
    words = view(Ptr[int], record + field.offset)
    if field.rank == 0:
        if field.element != NUMBER:
            return _put_element(context, field, view(Ptr[Object], array.data)[0], owner)
        copy_bytes(words, array.data, field.item_size)
        return True
    count = 1
    for axis in range(field.rank):
        words[1 + axis] = array.dims[axis]
        count *= array.dims[axis]
    if field.element != NUMBER:
        owner[0] = blocks.allocate(context, 8 * count, count)
    elif count * field.item_size <= _SMALL:
        owner[0] = blocks.new_string(context, array.data, count * field.item_size)
    else:
        owner[0] = blocks.wrap_object(context, as_object(array))
        view(Ptr[Bytes], words)[0] = array.data
        return bool(owner[0])
    if not owner[0]:
        return False
    view(Ptr[Bytes], words)[0] = payload(owner[0])
    for place in range(owner[0].handles):
        item = view(Ptr[Object], array.data)[place]
        if not _put_element(context, field, item, handles_in(owner[0]) + place):
            return False
    return True


@inline
def _copy_of(array: Object, descr: Object, flags: int) -> Object:
    cpython.Py_IncRef(descr)  # NumPy takes this reference.
    copy: Object = call_pointer(
        world().numpy_api[cpython.FROM_ANY], Object, array, descr, view(I32, 0), view(I32, 0),
        view(I32, flags), null(Object),
    )  # fmt: skip
    return copy


@kernel
def put(context: Context, field: Field, item: Object, record: Bytes) -> bool:
    """Fills an empty field from an array, whose memory it may share."""
    if not fits(field, item):
        cpython.PyErr_SetString(world().type_error, b"An array does not have its declared shape.")
        return False
    if field.rank == UNKNOWN:
        view(Ptr[Block], record)[field.owner] = blocks.wrap_object(context, item)
        return bool(view(Ptr[Block], record)[field.owner])
    array = view(NumpyArray, item)
    plain = cpython.CONTIGUOUS_AND_ALIGNED
    if array.descr == field.descr and array.flags & plain == plain:
        return _put_dense(context, field, array, record)
    copy = _copy_of(item, field.descr, plain | cpython.FORCE_CAST)
    done = bool(copy) and _put_dense(context, field, view(NumpyArray, copy), record)
    cpython.Py_DecRef(copy)
    return done


@kernel
def _get_element(field: Field, block: Block) -> Object:
    if field.element == STRING:
        return cpython.PyBytes_FromStringAndSize(payload(block), length_of(block))
    if not block or field.element == PYTHON:
        item = as_object(block.extra) if block else world().none
        cpython.Py_IncRef(item)
        return item
    arguments: Ptr[Object] = stack(Object, 3)
    arguments[0], arguments[1], arguments[2] = field.dtype, world().none, to_capsule(block)
    if not arguments[2]:
        return null(Object)
    item = cpython.PyObject_Vectorcall(world().make_handle, arguments, 3, null(Object))
    cpython.Py_DecRef(arguments[2])
    return item


@kernel
def _new_array(field: Field, dims: Ptr[int], data: Bytes) -> NumpyArray:
    cpython.Py_IncRef(field.descr)
    flags = cpython.CONTIGUOUS_AND_ALIGNED | cpython.WRITEABLE if data else 0
    array: NumpyArray = call_pointer(
        world().numpy_api[cpython.NEW_FROM_DESCR], NumpyArray, world().ndarray, field.descr,
        view(I32, field.rank), dims, null(Bytes), data, view(I32, flags), null(Object),
    )  # fmt: skip
    return array


@kernel
def _share(field: Field, dims: Ptr[int], data: Bytes, owner: Block) -> Object:
    if owner.references >= FOREIGN:
        base = as_object(owner.extra)
        cpython.Py_IncRef(base)
    else:
        base = to_capsule(owner)
    array = _new_array(field, dims, data) if base else null(NumpyArray)
    if not array:
        cpython.Py_DecRef(base)
    else:
        call_pointer(world().numpy_api[cpython.SET_BASE_OBJECT], I32, array, base)
    return as_object(array)


@kernel
def get(field: Field, record: Bytes, unshared: bool) -> Object:
    """A field as an array. If `unshared`, the record is dying and the array may be written to."""
    owners = view(Ptr[Block], record) + field.owner
    if field.rank == UNKNOWN:
        item = as_object(owners[0].extra)
        if unshared:
            return _copy_of(item, null(Object), cpython.ENSURE_COPY)
        cpython.Py_IncRef(item)
        return item
    dims = view(Ptr[int], record + field.offset) + 1
    data = record + field.offset if field.element == NUMBER else view(Bytes, owners)
    count = 1
    if field.rank:
        data = view(Ptr[Bytes], data if field.element == NUMBER else record + field.offset)[0]
        for axis in range(field.rank):
            count *= dims[axis]
    size = count * field.item_size
    if field.element == NUMBER and size > _SMALL and (not unshared or blocks.is_unique(owners[0])):
        return _share(field, dims, data, owners[0])
    array = _new_array(field, dims, null(Bytes))
    if array and field.element == NUMBER:
        copy_bytes(array.data, data, size)
    elif array:
        for place in range(count):
            item = _get_element(field, view(Ptr[Block], data)[place])
            if not item:
                cpython.Py_DecRef(as_object(array))
                return item
            cpython.Py_DecRef(view(Ptr[Object], array.data)[place])
            view(Ptr[Object], array.data)[place] = item
    return as_object(array)


@kernel
def call_python(
    context: Context, function: Object, site: int, record: Block, numbers: Ptr[int]
) -> Block:
    """Calls `function(site, capsule or None, a, b, c)`, which gives a capsule or raises.

    Takes over `record`. Returns the caller's own reference to the capsule's block, or null.
    """
    threads.let_go(context)
    threads.attach(context)
    float_mode.restore(context.float_mode)
    blocks.bury(context)
    arguments: Ptr[Object] = stack(Object, 5)
    arguments[0] = cpython.PyLong_FromLongLong(site)
    arguments[1] = to_capsule(record) if record else world().none
    if not record:
        cpython.Py_IncRef(world().none)
    blocks.release(context, record)
    complete = bool(arguments[0]) and bool(arguments[1])
    for place in range(3):
        arguments[2 + place] = cpython.PyLong_FromLongLong(numbers[place] if numbers else 0)
        complete &= bool(arguments[2 + place])
    reply = null(Object)
    if complete:
        reply = cpython.PyObject_Vectorcall(function, arguments, 5, null(Object))
    result = block_in(reply) if reply else null(Block)
    if not result:
        threads.catch(context)
    blocks.retain(result)
    cpython.Py_DecRef(reply)
    for place in range(5):
        cpython.Py_DecRef(arguments[place])
    float_mode.flush()
    if context.interrupt:  # A worker holds the GIL no longer than it must.
        threads.detach(context)
    if threads.take_back(context):
        return result
    blocks.release(context, result)
    return null(Block)
