"""The messages of `saved_model.pb`, as far as Headrace uses them."""

from __future__ import annotations

from headrace._src.formats.protos import Field, declare_file, message_class


def _fields(text: str, oneof: str = "") -> dict[str, Field]:
    """From words such as `1:name:string`. `[]` after a type repeats it, and `{}` makes a map."""
    found = {}
    for word in text.split():
        number, name, kind = word.split(":")
        is_many, is_map = kind.endswith("[]"), kind.endswith("{}")
        found[name] = Field(int(number), kind.rstrip("[]{}"), is_many, is_map, oneof)
    return found


_GRAPHS = {
    "AttrValue": _fields(
        """1:list:AttrList 2:s:bytes 3:i:int64 4:f:float 5:b:bool 6:type:int32
        7:shape:TensorShapeProto 8:tensor:TensorProto 10:func:NameAttrList""",
        oneof="value",
    ),
    "AttrList": _fields(
        """2:s:bytes[] 3:i:int64[] 4:f:float[] 5:b:bool[] 6:type:int32[] 7:shape:TensorShapeProto[]
        8:tensor:TensorProto[] 9:func:NameAttrList[]"""
    ),
    "NameAttrList": _fields("1:name:string"),
    "NodeDef": _fields("1:name:string 2:op:string 3:input:string[] 5:attr:AttrValue{}"),
    "DtypeAndShape": _fields("1:dtype:int32 2:shape:TensorShapeProto"),
    "ArgDef": _fields("1:name:string 3:type:int32 7:handle_data:DtypeAndShape[]"),
    "OpDef": _fields(
        """1:name:string 2:input_arg:ArgDef[] 3:output_arg:ArgDef[] 17:is_stateful:bool
        20:control_output:string[]"""
    ),
    "ArgAttrs": _fields("1:attr:AttrValue{}"),
    "NumberedArgAttrs": _fields("1:key:uint32 2:value:ArgAttrs"),
    "FunctionDef": _fields(
        """1:signature:OpDef 3:node_def:NodeDef[] 4:ret:string{} 5:attr:AttrValue{}
        6:control_ret:string{} 7:arg_attr:NumberedArgAttrs[]"""
    ),
    "RegisteredGradient": _fields("1:gradient_func:string 2:registered_op_type:string"),
    "FunctionDefLibrary": _fields(
        "1:function:FunctionDef[] 3:registered_gradients:RegisteredGradient[]"
    ),
    "GraphDef": _fields("1:node:NodeDef[] 2:library:FunctionDefLibrary 4:versions:VersionDef"),
}
_STRUCTURES = {
    "StructuredValue": _fields(
        """1:none_value:Nothing 11:float64_value:double 12:int64_value:sint64 13:string_value:string
        14:bool_value:bool 31:tensor_shape_value:TensorShapeProto 32:tensor_dtype_value:int32
        33:tensor_spec_value:TensorSpecProto 34:type_spec_value:TypeSpecProto
        51:list_value:Values 52:tuple_value:Values 53:dict_value:DictValue
        54:named_tuple_value:NamedTupleValue 55:tensor_value:TensorProto
        56:numpy_value:TensorProto""",
        oneof="kind",
    ),
    "Nothing": {},
    "Values": _fields("1:values:StructuredValue[]"),
    "DictValue": _fields("1:fields:StructuredValue{}"),
    "PairValue": _fields("1:key:string 2:value:StructuredValue"),
    "NamedTupleValue": _fields("1:name:string 2:values:PairValue[]"),
    "TensorSpecProto": _fields("1:name:string 2:shape:TensorShapeProto 3:dtype:int32"),
    "TypeSpecProto": _fields(
        """1:type_spec_class:int32 2:type_state:StructuredValue 3:type_spec_class_name:string
        4:num_flat_components:int32"""
    ),
}
_OBJECTS = {
    "SavedObjectGraph": _fields(
        "1:nodes:SavedObject[] 2:concrete_functions:SavedConcreteFunction{}"
    ),
    "SavedObject": _fields("1:children:ObjectReference[] 11:saveable_objects:SaveableObject{}")
    | _fields(
        """4:user_object:SavedUserObject 5:asset:SavedAsset 6:function:SavedFunction
        7:variable:SavedVariable 8:bare_concrete_function:SavedBareConcreteFunction
        9:constant:SavedConstant 10:resource:Nothing 12:captured_tensor:CapturedTensor""",
        oneof="kind",
    )
    | _fields("15:dependencies:ObjectReference[]"),
    "SaveableObject": _fields("2:save_function:int32 3:restore_function:int32"),
    "SavedUserObject": _fields("1:identifier:string 2:version:VersionDef"),
    "SavedAsset": _fields("1:asset_file_def_index:int32"),
    "SavedFunction": _fields("1:concrete_functions:string[] 2:function_spec:FunctionSpec"),
    "FunctionSpec": _fields(
        "1:fullargspec:StructuredValue 2:is_method:bool 5:input_signature:StructuredValue"
    ),
    "SavedVariable": _fields(
        "1:dtype:int32 2:shape:TensorShapeProto 3:trainable:bool 6:name:string"
    ),
    "SavedBareConcreteFunction": _fields(
        """1:concrete_function_name:string 2:argument_keywords:string[]
        3:allowed_positional_arguments:int64 4:function_spec:FunctionSpec"""
    ),
    "SavedConstant": _fields("1:operation:string"),
    "CapturedTensor": _fields("1:name:string 2:concrete_function:string"),
    "SavedConcreteFunction": _fields(
        """2:bound_inputs:int32[] 3:canonicalized_input_signature:StructuredValue
        4:output_signature:StructuredValue"""
    ),
}
_MODELS = {
    "SavedModel": _fields("1:saved_model_schema_version:int64 2:meta_graphs:MetaGraphDef[]"),
    "MetaGraphDef": _fields(
        """1:meta_info_def:MetaInfoDef 2:graph_def:GraphDef 3:saver_def:SaverDef
        5:signature_def:SignatureDef{} 6:asset_file_def:AssetFileDef[]
        7:object_graph_def:SavedObjectGraph"""
    ),
    "MetaInfoDef": _fields(
        """4:tags:string[] 5:tensorflow_version:string 6:tensorflow_git_version:string
        7:stripped_default_attrs:bool 8:function_aliases:string{}"""
    ),
    "SaverDef": _fields(
        """1:filename_tensor_name:string 2:save_tensor_name:string 3:restore_op_name:string
        7:version:int32"""
    ),
    "SignatureDef": _fields("1:inputs:TensorInfo{} 2:outputs:TensorInfo{} 3:method_name:string"),
    "TensorInfo": _fields(
        "1:name:string 4:coo_sparse:CooSparse 5:composite_tensor:CompositeTensor", oneof="encoding"
    )
    | _fields("2:dtype:int32 3:tensor_shape:TensorShapeProto"),
    "CooSparse": _fields(
        "1:values_tensor_name:string 2:indices_tensor_name:string 3:dense_shape_tensor_name:string"
    ),
    "CompositeTensor": _fields("1:type_spec:TypeSpecProto 2:components:TensorInfo[]"),
    "AssetFileDef": _fields("1:tensor_info:TensorInfo 2:filename:string"),
}
declare_file("saved_model.proto", _GRAPHS | _STRUCTURES | _OBJECTS | _MODELS, "headrace.proto")

SavedModel = message_class("SavedModel")
FunctionDef = message_class("FunctionDef")
StructuredValue = message_class("StructuredValue")
