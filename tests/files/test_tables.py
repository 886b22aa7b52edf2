"""Text and CSV as people save them: the clean file's result, or a message that says why not."""

import gzip
import subprocess
import sys

import pytest
from file_models import outcomes

import headrace as tf

Csv = tf.data.experimental.CsvDataset
CLEAN = "site,flow\nécluse,3\nweir,4\nmill,5\n"
ROWS = [("écluse".encode(), 3), (b"weir", 4), (b"mill", 5)]


def by_position(path, **options):
    return list(Csv(path, ["", 0], header=True, **options).as_numpy_iterator())


def by_name(path, **options):
    make = tf.data.experimental.make_csv_dataset
    (batch,) = make(path, 9, num_epochs=1, shuffle=False, **options).as_numpy_iterator()
    return list(zip(batch["site"], batch["flow"], strict=True))


SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no last newline": CLEAN.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_forms_that_mean_the_same(saved, form):
    path = saved(SAVED[form])
    assert by_position(path) == by_name(path) == ROWS
    packed = tf.data.TextLineDataset(saved(gzip.compress(SAVED[form])), "GZIP")
    assert list(packed.as_numpy_iterator()) == CLEAN.encode().splitlines()


@pytest.mark.parametrize("read", [by_position, by_name])
def test_blank_rows_are_skipped(saved, read):
    assert read(saved(("\n" + CLEAN.replace("\n", "\n \r\n\n")).encode())) == ROWS


def test_a_blank_line_in_one_column_is_a_missing_value(saved):
    assert outcomes(Csv(saved(b"n\n\n2\n"), [7], header=True)) == [(7,), (2,)]
    assert outcomes(Csv(saved(b"1,a\n\n2,b\n"), [7], select_cols=[0])) == [(1,), (2,)]


AMBIGUOUS = {
    "latin-1": (CLEAN.encode("latin-1"), 2, {"encoding": "latin-1"}),
    "semicolons": (CLEAN.replace(",", ";").encode(), 1, {"field_delim": ";"}),
    "tabs": (CLEAN.replace(",", "\t").encode(), 1, {"field_delim": "\t"}),
    "title": (f'Flows "2024\n\n{CLEAN}'.encode(), 1, {"skip_lines": 1}),
    "padded title": (f"Flows,\n{CLEAN}".encode(), 1, {"skip_lines": 1}),
    "spreadsheet title": (f"Flows,,\n,,\n{CLEAN}".encode(), 1, {"skip_lines": 2}),
    "title with a comma": (f"Flows, 2024\n{CLEAN}".encode(), 2, {"skip_lines": 1}),
}


@pytest.mark.parametrize("read", [by_position, by_name])
@pytest.mark.parametrize("form", AMBIGUOUS)
def test_ambiguous_forms_name_the_line_and_the_option_that_fixes_them(saved, read, form):
    content, line, fix = AMBIGUOUS[form]
    path = saved(content, "flows.csv")
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"flows.csv, line {line}:.*{min(fix)}"
    ):
        read(path)
    assert read(path, **fix) == ROWS


def test_raw_text_is_left_as_it_is(saved):
    lines = tf.data.TextLineDataset(saved(b"\xff\xfea\n\xe9"), encoding="raw")
    assert outcomes(lines) == [b"\xff\xfea", b"\xe9"]


def test_text_that_its_encoding_rules_out(saved):
    first, error = outcomes(tf.data.TextLineDataset(saved("a\nb".encode("utf-16")[:-1])))
    assert first == b"a"
    assert "line 2" in str(error)
    assert "UTF-16" in str(error)


def test_a_stray_delimiter_cannot_shift_selected_columns(saved):
    path = saved(b"site,flow,note\nweir,3,\nmill, 2,4,\n")
    first, error = outcomes(Csv(path, [0], header=True, select_cols=[1]))
    assert first == (3,)
    assert "line 3: Expect 3 fields but have 4" in str(error)


def test_columns_dtypes_and_defaults(function, saved):
    @function
    def total(path, default):
        defaults = [tf.constant([], tf.int64), default, tf.constant([0.1], tf.float64)]
        rows = Csv(path, defaults, na_value="-", exclude_cols=[1])
        return next(iter(rows.batch(2)))

    path = tf.constant(saved(b"9007199254740993,x,0.1,-\n-1,y,,1e300"))
    large, single, double = (x.numpy().tolist() for x in total(path, tf.constant(2.5)))
    assert large == [2**53 + 1, -1]
    assert (single, double) == ([float(tf.constant(0.1)), 2.5], [0.1, 1e300])


def test_named_columns_infer_dtypes_and_split_off_labels(saved, tmp_path):
    saved(b"a,b,c,d,e,y\n1,3000000000,1.5,1e60,x,0\n", "1.csv")
    saved(b"a,b,c,d,e,y\n,2,2,1,1,1\nbad\n", "2.csv")
    make = tf.data.experimental.make_csv_dataset
    batches = make(tmp_path / "*.csv", 3, label_name="y", shuffle_seed=1, ignore_errors=True)
    features, labels = batches.element_spec
    assert [x.dtype.name for x in features.values()] == "int32 int64 float32 float64 string".split()
    assert labels.shape == [3]
    features, labels = next(batches.as_numpy_iterator())
    assert set(zip(features["a"], labels, strict=True)) == {(1, 0), (0, 1)}
    some = make(tmp_path / "1.csv", 3, select_columns=["e", 0], num_epochs=2)
    assert [{k: v.tolist() for k, v in x.items()} for x in outcomes(some)] == [
        {"a": [1, 1], "e": [b"x", b"x"]}
    ]
    with pytest.raises(ValueError, match=r"2\.csv, line 3"):
        make(tmp_path / "*.csv", 3)
    saved(b"a,z\n", "3.csv")
    with pytest.raises(ValueError, match="same header"):
        make(tmp_path / "*.csv", 3)


def test_named_columns_from_files_that_take_turns(saved, tmp_path):
    saved(b"1|a\n3|c\n", "1.csv")
    saved(b"2|b\n", "2.csv")
    batches = tf.data.experimental.make_csv_dataset(
        tmp_path / "*.csv",
        3,
        ["n", "s"],
        [tf.int64, "?"],
        field_delim="|",
        header=False,
        shuffle=False,
        num_parallel_reads=2,
    )
    assert next(batches.as_numpy_iterator())["n"].tolist() == [1, 2, 3]


def inferred(tmp_path, text, **options):
    path = tmp_path / "flows.csv"
    path.write_text(text, encoding="utf-8")
    table = tf.data.experimental.make_csv_dataset(path, 999, shuffle=False, num_epochs=1, **options)
    return {name: column.numpy().tolist() for name, column in next(iter(table)).items()}


@pytest.mark.parametrize(
    ("cells", "line", "cause"),
    [
        (['"1,250.5"', "3", "4"], 2, "separator of thousands"),
        (["1", "2", "\u22123"], 4, "minus sign"),
        (["1", "2", "Total"], 4, "'Total' is not a number"),
        (["n/a", "2", "n/a"], 2, "na_value='n/a'"),
        (["1", "#DIV/0!", "3"], 3, "no value"),
        (['"1,5"', '"2,25"', '"3,5"'], 2, "decimal comma"),
        (["5%", "7%", "9%"], 2, "unit"),
    ],
)
def test_an_odd_cell_among_numbers_is_named(tmp_path, cells, line, cause):
    text = "gate,flow\n" + "".join(f"1,{cell}\n" for cell in cells)
    with pytest.warns(tf.data.CsvWarning, match=rf"(?s)flows.csv, line {line}: .*{cause}"):
        assert inferred(tmp_path, text)["flow"] == [cell.strip('"').encode() for cell in cells]


def test_bare_separators_are_named_once_wherever_they_are(tmp_path):
    with pytest.warns(tf.data.CsvWarning, match="line 202: .*only separators") as warned:
        found = inferred(tmp_path, "gate,flow\n" + "1,2\n" * 200 + ",\n" * 3)
    assert len(warned) == 1 and found["flow"] == [2] * 200 + [0] * 3


def test_spaces_around_a_column_name_are_named(tmp_path):
    with pytest.warns(tf.data.CsvWarning, match="line 1: .*' flow'"):
        assert inferred(tmp_path, "gate, flow\n1, 2\n") == {"gate": [1], " flow": [2]}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("site,flow\nweir,2\ndam,3\nTotal,5\n", 4, "like a total"),
        ("gate,flow\n1,2.5\n2,3\n,5.5\n", 4, "like a total"),
        ("site,kind\na,b\nsite,kind\nc,d\n", 3, "repeats the header"),
        ("gate,flow\n1,missing\n2,missing\n3,4\n", 2, "not a number"),
        ('gate,flow\n1,"1,250"\n2,x\n3,"2,000"\n', 2, "thousands"),
        ("gate,flow\n1,2\n2,1e400\n", 3, "not finite"),
        ("time,flow\n1700000000.5,1\n1700000001.5,2\n", 3, "in float32"),
        ("gate,flow\n" + "1,\n" * 120 + "2,5\n", 101, "empty up to here"),
        ("gate,flow,\n1,2,\n", 1, "no name"),
        ("gate,flow\xa0\n1,2\n", 1, "keeps the spaces"),
        ("1,2.5\n2,3.5\n", 1, "looks like data"),
    ],
)
def test_a_table_that_is_probably_misread_is_named(tmp_path, text, line, cause):
    with pytest.warns(tf.data.CsvWarning, match=rf"flows.csv, line {line}: .*{cause}") as warned:
        inferred(tmp_path, text)
    assert len(warned) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["2020,2021\n1,2\n", ",flow\n0,2\n1,3\n2,5\n", "gate,flow\n1,2\n2,3\n,6\n"]
)
def test_years_as_names_an_unnamed_index_and_a_missing_cell_draw_no_warning(tmp_path, text):
    assert len(inferred(tmp_path, text)) == 2


@pytest.mark.filterwarnings("error")
def test_a_clean_table_draws_no_warning(tmp_path):
    text = "site,flow,note\nweir,n/a,none\n7,2,-\ndam,,none\n"
    assert inferred(tmp_path, text, na_value="n/a")["flow"] == [0, 2, 0]


@pytest.mark.parametrize("select", [None, [0, 2]])
def test_a_header_may_leave_out_the_row_names(tmp_path, select):
    path = tmp_path / "flows.csv"
    path.write_text('"flow","gates"\n"north",1.5,2\n')
    defaults = ["", 0] if select else ["", 0.0, 0]
    (row,) = tf.data.experimental.CsvDataset(path, defaults, header=True, select_cols=select)
    assert (row[0], row[-1]) == (b"north", 2)


def test_reading_a_header_may_be_the_first_thing_that_a_process_compiles(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    program = "import headrace as tf; tf.data.experimental.make_csv_dataset('t.csv', 1)"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
