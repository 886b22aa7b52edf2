"""The protocol buffer messages of TensorFlow's file formats. Importing this loads `protobuf`.

The classes live in a private descriptor pool, so TensorFlow's own can be loaded beside them. Only
the fields that Headrace uses are declared; others are kept as unknown fields. Enums are plain ints.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PACKAGE = "tensorflow"
_Descriptor = descriptor_pb2.FieldDescriptorProto


class _Field(NamedTuple):
    """`type` is a scalar type in lower case, or the name of a message."""

    number: int
    type: str
    repeated: bool = False
    is_map: bool = False  # From strings to `type`.
    oneof: str = ""


_MESSAGES: dict[str, dict[str, _Field]] = {
    "BytesList": {"value": _Field(1, "bytes", repeated=True)},
    "FloatList": {"value": _Field(1, "float", repeated=True)},
    "Int64List": {"value": _Field(1, "int64", repeated=True)},
    "Feature": {
        "bytes_list": _Field(1, "BytesList", oneof="kind"),
        "float_list": _Field(2, "FloatList", oneof="kind"),
        "int64_list": _Field(3, "Int64List", oneof="kind"),
    },
    "Features": {"feature": _Field(1, "Feature", is_map=True)},
    "FeatureList": {"feature": _Field(1, "Feature", repeated=True)},
    "FeatureLists": {"feature_list": _Field(1, "FeatureList", is_map=True)},
    "Example": {"features": _Field(1, "Features")},
    "SequenceExample": {
        "context": _Field(1, "Features"),
        "feature_lists": _Field(2, "FeatureLists"),
    },
    "Dim": {"size": _Field(1, "int64"), "name": _Field(2, "string")},
    "TensorShapeProto": {"dim": _Field(2, "Dim", repeated=True), "unknown_rank": _Field(3, "bool")},
    "TensorProto": {
        "dtype": _Field(1, "int32"),
        "tensor_shape": _Field(2, "TensorShapeProto"),
        "version_number": _Field(3, "int32"),
        "tensor_content": _Field(4, "bytes"),
        "float_val": _Field(5, "float", repeated=True),
        "double_val": _Field(6, "double", repeated=True),
        "int_val": _Field(7, "int32", repeated=True),
        "string_val": _Field(8, "bytes", repeated=True),
        "scomplex_val": _Field(9, "float", repeated=True),
        "int64_val": _Field(10, "int64", repeated=True),
        "bool_val": _Field(11, "bool", repeated=True),
        "dcomplex_val": _Field(12, "double", repeated=True),
        "half_val": _Field(13, "int32", repeated=True),
        "uint32_val": _Field(16, "uint32", repeated=True),
        "uint64_val": _Field(17, "uint64", repeated=True),
    },
    "VersionDef": {"producer": _Field(1, "int32"), "min_consumer": _Field(2, "int32")},
    "BundleHeaderProto": {
        "num_shards": _Field(1, "int32"),
        "endianness": _Field(2, "int32"),
        "version": _Field(3, "VersionDef"),
    },
    "BundleEntryProto": {
        "dtype": _Field(1, "int32"),
        "shape": _Field(2, "TensorShapeProto"),
        "shard_id": _Field(3, "int32"),
        "offset": _Field(4, "int64"),
        "size": _Field(5, "int64"),
        "crc32c": _Field(6, "fixed32"),
        "slices": _Field(7, "bytes", repeated=True),
    },
    "ObjectReference": {"node_id": _Field(1, "int32"), "local_name": _Field(2, "string")},
    "SerializedTensor": {
        "name": _Field(1, "string"),
        "full_name": _Field(2, "string"),
        "checkpoint_key": _Field(3, "string"),
    },
    "BoolValue": {"value": _Field(1, "bool")},
    "TrackableObject": {
        "children": _Field(1, "ObjectReference", repeated=True),
        "attributes": _Field(2, "SerializedTensor", repeated=True),
        "has_checkpoint_values": _Field(5, "BoolValue"),
    },
    "TrackableObjectGraph": {"nodes": _Field(1, "TrackableObject", repeated=True)},
    "PluginData": {"plugin_name": _Field(1, "string"), "content": _Field(2, "bytes")},
    "SummaryMetadata": {
        "plugin_data": _Field(1, "PluginData"),
        "display_name": _Field(2, "string"),
        "summary_description": _Field(3, "string"),
        "data_class": _Field(4, "int32"),
    },
    "SummaryValue": {
        "tag": _Field(1, "string"),
        "tensor": _Field(8, "TensorProto"),
        "metadata": _Field(9, "SummaryMetadata"),
    },
    "Summary": {"value": _Field(1, "SummaryValue", repeated=True)},
    "Event": {
        "wall_time": _Field(1, "double"),
        "step": _Field(2, "int64"),
        "file_version": _Field(3, "string"),
        "summary": _Field(5, "Summary"),
    },
    "CheckpointState": {
        "model_checkpoint_path": _Field(1, "string"),
        "all_model_checkpoint_paths": _Field(2, "string", repeated=True),
        "all_model_checkpoint_timestamps": _Field(3, "double", repeated=True),
        "last_preserved_timestamp": _Field(4, "double"),
    },
}


def _declare(message: Any, name: str, field: _Field) -> None:
    declared = message.field.add(name=name, number=field.number)
    is_many = field.repeated or field.is_map
    declared.label = _Descriptor.LABEL_REPEATED if is_many else _Descriptor.LABEL_OPTIONAL
    if field.is_map:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _declare(entry, "key", _Field(1, "string"))
        _declare(entry, "value", _Field(2, field.type))
        declared.type = _Descriptor.TYPE_MESSAGE
        declared.type_name = f".{_PACKAGE}.{message.name}.{entry.name}"
    elif field.type in _MESSAGES:
        declared.type = _Descriptor.TYPE_MESSAGE
        declared.type_name = f".{_PACKAGE}.{field.type}"
    else:
        declared.type = getattr(_Descriptor, f"TYPE_{field.type.upper()}")
    if field.oneof:
        if not message.oneof_decl:
            message.oneof_decl.add(name=field.oneof)
        declared.oneof_index = 0


def _make_pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(
        name="headrace.proto", package=_PACKAGE, syntax="proto3"
    )
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, field in fields.items():
            _declare(message, name, field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _make_pool()


def _message_class(name: str) -> Any:
    made = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"{_PACKAGE}.{name}"))
    made.__module__ = __name__  # So that messages can be sent to other processes.
    return made


BytesList = _message_class("BytesList")
FloatList = _message_class("FloatList")
Int64List = _message_class("Int64List")
Feature = _message_class("Feature")
Features = _message_class("Features")
FeatureList = _message_class("FeatureList")
FeatureLists = _message_class("FeatureLists")
Example = _message_class("Example")
SequenceExample = _message_class("SequenceExample")
TensorShapeProto = _message_class("TensorShapeProto")
TensorProto = _message_class("TensorProto")
BundleHeaderProto = _message_class("BundleHeaderProto")
BundleEntryProto = _message_class("BundleEntryProto")
TrackableObjectGraph = _message_class("TrackableObjectGraph")
CheckpointState = _message_class("CheckpointState")
SummaryMetadata = _message_class("SummaryMetadata")
Summary = _message_class("Summary")
Event = _message_class("Event")
