"""A model's folder may come from anyone, and may be damaged."""

import contextlib
import os
import random

import pytest

import headrace as tf
from headrace._src.core.errors import StagingError
from headrace._src.saved_model import protos

TRUSTING = tf.saved_model.LoadOptions(allow_file_access=True)
TEXT = tf.TensorSpec([], tf.string)


@contextlib.contextmanager
def edited(folder):
    model = protos.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    yield model.meta_graphs[0]
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())


def nodes_of(graph):
    return [node for function in graph.graph_def.library.function for node in function.node_def]


@pytest.fixture
def private(tmp_path):
    (tmp_path / "private.txt").write_text("mine\n")
    return tmp_path / "private.txt"


@pytest.mark.parametrize(
    "how", ["relative", "absolute", "url", "link", "linked folder", "two links", "pipe"]
)
def test_no_asset_outside_the_folder_is_read(copied, private, how):
    folder = copied("tables")
    names = {"relative": "../../private.txt", "absolute": str(private), "url": "memory://private"}
    if how == "pipe":
        os.mkfifo(folder / "assets/words")
    elif how == "link":
        (folder / "assets/words").symlink_to(private)
    elif how == "linked folder":
        (folder / "assets/words").mkdir()
        (folder / "assets/words/inner").symlink_to(private)
    elif how == "two links":
        (folder / "assets/words").mkdir()
        (folder / "assets/words/inner").symlink_to(folder / "variables")
        (folder / "variables/other").symlink_to(private)
    with edited(folder) as graph:
        graph.asset_file_def[0].filename = names.get(how, "words")
    with pytest.raises(tf.errors.PermissionDeniedError, match="outside its folder"):
        tf.saved_model.load(folder)


def test_ops_that_touch_files_need_permission(module, private, tmp_path):
    target, model = tmp_path / "written", tmp_path / "model"
    uses = {
        "ReadFile": lambda name: tf.io.read_file(str(private)),
        "MatchingFiles": lambda name: tf.io.matching_files(name),
        "WriteFile": lambda name: tf.io.write_file(name, "text") or name,
        "PrintV2": lambda name: tf.print(name, output_stream=f"file://{target}") or name,
    }
    for op, use in uses.items():
        tf.saved_model.save(module(use, TEXT), model)
        with pytest.raises(tf.errors.PermissionDeniedError, match=f"{op}.*allow_file_access"):
            tf.saved_model.load(model)
    tf.saved_model.save(module(tf.io.read_file, TEXT), model)
    with pytest.raises(tf.errors.PermissionDeniedError, match="ReadFile"):
        tf.saved_model.load(model)
    assert not target.exists()
    assert tf.saved_model.load(model, options=TRUSTING).run(str(private)) == "mine\n"


def test_a_table_is_not_filled_from_a_file_outside(copied, private):
    folder = copied("tables")
    with edited(folder) as graph:
        for function in graph.graph_def.library.function:
            for node in list(function.node_def):
                if node.op == "InitializeTableFromTextFileV2":
                    node.input[1] = "path:output:0"
                    value = {"tensor": tf.make_tensor_proto(str(private))}
                    attr = {"value": value, "dtype": {"type": tf.string.as_datatype_enum}}
                    function.node_def.add(name="path", op="Const", attr=attr)
    with pytest.raises(tf.errors.PermissionDeniedError, match="InitializeTableFromTextFileV2"):
        tf.saved_model.load(folder)


def test_names_in_a_file_are_never_code(copied, tmp_path):
    folder, code = copied("parts"), f"x=open({str(tmp_path / 'ran')!r},'w')"
    with edited(folder) as graph:
        for trace in graph.object_graph_def.concrete_functions.values():
            for value in trace.output_signature.dict_value.fields.values():
                if value.HasField("named_tuple_value"):
                    value.named_tuple_value.name = value.named_tuple_value.values[0].key = code
    found = tf.saved_model.load(folder).bounds({"a": 5.0, "b": [[1]]})
    assert found["pair"][0] == 4 and not (tmp_path / "ran").exists()


def test_a_vast_constant_is_refused(copied):
    folder = copied("loops")
    with edited(folder) as graph:
        for node in nodes_of(graph):
            if node.op == "Const":
                node.attr["value"].tensor.tensor_shape.dim.add(size=2**28)
    with pytest.raises(tf.errors.DataLossError, match="constants come to over"):
        tf.saved_model.load(folder)


def test_loading_joins_no_texts(copied):
    """Forty joins of a text with itself would fill any memory."""
    folder = copied("tables")
    with edited(folder) as graph:
        for function in graph.graph_def.library.function:
            for node in list(function.node_def):
                if node.op == "InitializeTableFromTextFileV2":
                    parts, attr = [node.input[1]] * 2, {"N": {"i": 2}}
                    function.node_def.add(name="twice", op="StringJoin", input=parts, attr=attr)
                    function.control_ret["twice"] = "twice"
    with pytest.raises(tf.errors.UnimplementedError, match="made with StringJoin"):
        tf.saved_model.load(folder)
    tf.saved_model.load(folder, options=TRUSTING)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index"])
def test_a_vast_file_is_refused(copied, name):
    folder = copied("loops")
    os.truncate(folder / name, 2**31)  # Sparse, so it takes no room.
    with pytest.raises(tf.errors.DataLossError, match="over 2 GB"):
        tf.saved_model.load(folder)


@pytest.mark.parametrize(("last", "text"), [("f0", "calls itself"), (None, "comes to over")])
def test_calls_that_never_end_are_refused(copied, last, text):
    folder = copied("loops")

    def call_twice(function, callee):
        for name in ("first", "second") if callee else ():
            attr = {"f": {"func": {"name": callee}}, "Tin": {"list": {}}, "Tout": {"list": {}}}
            function.node_def.add(name=name, op="PartitionedCall", attr=attr)
            function.control_ret[name] = name

    with edited(folder) as graph:
        functions = graph.graph_def.library.function
        for function in functions:
            call_twice(function, "f0")
        for at in range(40):
            call_twice(
                functions.add(signature={"name": f"f{at}"}), last if at == 39 else f"f{at + 1}"
            )
    with pytest.raises(tf.errors.DataLossError, match=text):
        tf.saved_model.load(folder)


def trace_all(folder):
    """Loads and traces. A changed number may make a loop endless, so nothing is run."""
    for signature in getattr(tf.saved_model.load(folder), "signatures", {}).values():
        specs = signature.structured_input_signature
        tf.function(signature, autograph=False).get_concrete_function(*specs[0], **specs[1])


def damaged_bytes(data, draw):
    at = draw.randrange(len(data))
    return draw.choice(
        [
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << draw.randrange(8)]) + data[at + 1 :],
            data[:at] + draw.randbytes(8) + data[at + 8 :],
        ]
    )


@pytest.mark.parametrize("name", ["keras_mlp", "tables"])
def test_damaged_bytes_give_a_clear_error_or_a_model(copied, name):
    folder, draw, refused = copied(name), random.Random(0), 0
    paths = sorted([folder / "saved_model.pb", *folder.glob("variables/*")])
    for path in paths * int(os.environ.get("HEADRACE_DAMAGES", "20")):
        whole = path.read_bytes()
        path.write_bytes(damaged_bytes(whole, draw))
        try:
            tf.saved_model.load(folder)
        except tf.errors.OpError as error:
            refused += 1
            assert str(folder) in str(error)
        path.write_bytes(whole)
    assert refused > 20


def fields_of(message):
    """Each number and each text in a message, as a function that sets it, and its value."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            is_map = field.message_type.GetOptions().map_entry
            many = [value[key] for key in sorted(value)] if is_map else value
            for inner in [value] if hasattr(value, "ListFields") else many:
                yield from fields_of(inner) if hasattr(inner, "ListFields") else ()
        elif isinstance(value, int | str):
            yield (lambda new, name=field.name: setattr(message, name, new)), value
        elif not isinstance(value, bytes | float) and isinstance(value[0], int | str):
            yield (lambda new, value=value: value.__setitem__(-1, new)), value[-1]


@pytest.mark.parametrize("name", ["keras_mlp", "tables", "loops"])
def test_a_wrong_field_gives_a_clear_error_or_a_model(copied, name):
    folder, draw, refused = copied(name), random.Random(0), 0
    whole = (folder / "saved_model.pb").read_bytes()
    for _ in range(int(os.environ.get("HEADRACE_DAMAGES", "20"))):
        with edited(folder) as graph:
            fields = [*fields_of(graph.object_graph_def), *fields_of(graph.graph_def.library)]
            for change, value in draw.sample(fields, 4):
                alike = [other for _, other in fields if type(other) is type(value)]
                with contextlib.suppress(ValueError):  # Some fields cannot be negative.
                    change(
                        draw.choice(
                            [-1, 2**31 - 1] if type(value) is int and draw.random() < 0.5 else alike
                        )
                    )
        try:
            trace_all(folder)
        except (tf.errors.OpError, StagingError):
            refused += 1
        (folder / "saved_model.pb").write_bytes(whole)
    assert refused > 3
