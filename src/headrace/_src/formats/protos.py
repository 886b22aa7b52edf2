"""The protocol buffer messages of TensorFlow's file formats. Importing this loads `protobuf`.

The classes live in a private descriptor pool, so TensorFlow's own can be loaded beside them. Only
the fields that Headrace uses are declared; others are kept as unknown fields. Enums are plain ints.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_PACKAGE = "tensorflow"
_Descriptor = descriptor_pb2.FieldDescriptorProto


class Field(NamedTuple):
    """`type` is a scalar type in lower case, or the name of a message."""

    number: int
    type: str
    repeated: bool = False
    is_map: bool = False  # From strings to `type`.
    oneof: str = ""


_MESSAGES: dict[str, dict[str, Field]] = {
    "BytesList": {"value": Field(1, "bytes", repeated=True)},
    "FloatList": {"value": Field(1, "float", repeated=True)},
    "Int64List": {"value": Field(1, "int64", repeated=True)},
    "Feature": {
        "bytes_list": Field(1, "BytesList", oneof="kind"),
        "float_list": Field(2, "FloatList", oneof="kind"),
        "int64_list": Field(3, "Int64List", oneof="kind"),
    },
    "Features": {"feature": Field(1, "Feature", is_map=True)},
    "FeatureList": {"feature": Field(1, "Feature", repeated=True)},
    "FeatureLists": {"feature_list": Field(1, "FeatureList", is_map=True)},
    "Example": {"features": Field(1, "Features")},
    "SequenceExample": {
        "context": Field(1, "Features"),
        "feature_lists": Field(2, "FeatureLists"),
    },
    "Dim": {"size": Field(1, "int64"), "name": Field(2, "string")},
    "TensorShapeProto": {"dim": Field(2, "Dim", repeated=True), "unknown_rank": Field(3, "bool")},
    "TensorProto": {
        "dtype": Field(1, "int32"),
        "tensor_shape": Field(2, "TensorShapeProto"),
        "version_number": Field(3, "int32"),
        "tensor_content": Field(4, "bytes"),
        "float_val": Field(5, "float", repeated=True),
        "double_val": Field(6, "double", repeated=True),
        "int_val": Field(7, "int32", repeated=True),
        "string_val": Field(8, "bytes", repeated=True),
        "scomplex_val": Field(9, "float", repeated=True),
        "int64_val": Field(10, "int64", repeated=True),
        "bool_val": Field(11, "bool", repeated=True),
        "dcomplex_val": Field(12, "double", repeated=True),
        "half_val": Field(13, "int32", repeated=True),
        "uint32_val": Field(16, "uint32", repeated=True),
        "uint64_val": Field(17, "uint64", repeated=True),
    },
    "VersionDef": {"producer": Field(1, "int32"), "min_consumer": Field(2, "int32")},
    "BundleHeaderProto": {
        "num_shards": Field(1, "int32"),
        "endianness": Field(2, "int32"),
        "version": Field(3, "VersionDef"),
    },
    "BundleEntryProto": {
        "dtype": Field(1, "int32"),
        "shape": Field(2, "TensorShapeProto"),
        "shard_id": Field(3, "int32"),
        "offset": Field(4, "int64"),
        "size": Field(5, "int64"),
        "crc32c": Field(6, "fixed32"),
        "slices": Field(7, "bytes", repeated=True),
    },
    "ObjectReference": {"node_id": Field(1, "int32"), "local_name": Field(2, "string")},
    "SerializedTensor": {
        "name": Field(1, "string"),
        "full_name": Field(2, "string"),
        "checkpoint_key": Field(3, "string"),
    },
    "BoolValue": {"value": Field(1, "bool")},
    "TrackableObject": {
        "children": Field(1, "ObjectReference", repeated=True),
        "attributes": Field(2, "SerializedTensor", repeated=True),
        "has_checkpoint_values": Field(5, "BoolValue"),
    },
    "TrackableObjectGraph": {"nodes": Field(1, "TrackableObject", repeated=True)},
    "PluginData": {"plugin_name": Field(1, "string"), "content": Field(2, "bytes")},
    "SummaryMetadata": {
        "plugin_data": Field(1, "PluginData"),
        "display_name": Field(2, "string"),
        "summary_description": Field(3, "string"),
        "data_class": Field(4, "int32"),
    },
    "SummaryValue": {
        "tag": Field(1, "string"),
        "tensor": Field(8, "TensorProto"),
        "metadata": Field(9, "SummaryMetadata"),
    },
    "Summary": {"value": Field(1, "SummaryValue", repeated=True)},
    "Event": {
        "wall_time": Field(1, "double"),
        "step": Field(2, "int64"),
        "file_version": Field(3, "string"),
        "summary": Field(5, "Summary"),
    },
    "CheckpointState": {
        "model_checkpoint_path": Field(1, "string"),
        "all_model_checkpoint_paths": Field(2, "string", repeated=True),
        "all_model_checkpoint_timestamps": Field(3, "double", repeated=True),
        "last_preserved_timestamp": Field(4, "double"),
    },
}


def _declare(message: Any, name: str, field: Field) -> None:
    declared = message.field.add(name=name, number=field.number)
    is_many = field.repeated or field.is_map
    declared.label = _Descriptor.LABEL_REPEATED if is_many else _Descriptor.LABEL_OPTIONAL
    if field.is_map:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _declare(entry, "key", Field(1, "string"))
        _declare(entry, "value", Field(2, field.type))
        declared.type = _Descriptor.TYPE_MESSAGE
        declared.type_name = f".{_PACKAGE}.{message.name}.{entry.name}"
    elif field.type[0].isupper():
        declared.type = _Descriptor.TYPE_MESSAGE
        declared.type_name = f".{_PACKAGE}.{field.type}"
    else:
        declared.type = getattr(_Descriptor, f"TYPE_{field.type.upper()}")
    if field.oneof:
        if not message.oneof_decl:
            message.oneof_decl.add(name=field.oneof)
        declared.oneof_index = 0


def declare_file(name: str, messages: dict[str, dict[str, Field]], *imports: str) -> None:
    """Adds messages to the pool. They may use those of the files that they import."""
    file = descriptor_pb2.FileDescriptorProto(
        name=name, package=_PACKAGE, syntax="proto3", dependency=imports
    )
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for field_name, field in fields.items():
            _declare(message, field_name, field)
    _POOL.Add(file)


_POOL = descriptor_pool.DescriptorPool()
declare_file("headrace.proto", _MESSAGES)


def message_class(name: str) -> Any:
    made = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"{_PACKAGE}.{name}"))
    made.__module__ = __name__  # So that messages can be sent to other processes.
    return made


BytesList = message_class("BytesList")
FloatList = message_class("FloatList")
Int64List = message_class("Int64List")
Feature = message_class("Feature")
Features = message_class("Features")
FeatureList = message_class("FeatureList")
FeatureLists = message_class("FeatureLists")
Example = message_class("Example")
SequenceExample = message_class("SequenceExample")
TensorShapeProto = message_class("TensorShapeProto")
TensorProto = message_class("TensorProto")
BundleHeaderProto = message_class("BundleHeaderProto")
BundleEntryProto = message_class("BundleEntryProto")
TrackableObjectGraph = message_class("TrackableObjectGraph")
CheckpointState = message_class("CheckpointState")
SummaryMetadata = message_class("SummaryMetadata")
Summary = message_class("Summary")
Event = message_class("Event")
