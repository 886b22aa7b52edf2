"""A table as spreadsheets save it gives the clean result, or a message that names the place."""

import warnings

import pytest

import headrace as tf

pytestmark = pytest.mark.beyond
CLEAN = {"gate": [1, 2, 3], "flow": [1250.5, 3.25, -40.75]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("gate,flow\n1,1250.5\n2,3.25\n3,-40.75\n,\n,\n", 5),
        ('gate,flow\n1,"1,250.5"\n2,3.25\n3,-40.75\n', 2),
        ("gate,flow\n1,1250.5\n2,3.25\n3,\u221240.75\n", 4),
        ("gate,flow\n1,1250.5\n2,3.25\n3,-40.75\nTotal,1213\n", 5),
        ("gate, flow\n1, 1250.5\n2, 3.25\n3, -40.75\n", 1),
    ],
    ids=["empty rows", "thousands", "minus sign", "total row", "space after the comma"],
)
def test_inferred_columns_are_never_silently_off(tmp_path, text, line):
    path = tmp_path / "flows.csv"
    path.write_text(text, encoding="utf-8")
    found, said = None, []
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            (rows,) = tf.data.experimental.make_csv_dataset(
                str(path), 9, shuffle=False, num_epochs=1
            )
            found = {name: column.numpy().tolist() for name, column in rows.items()}
        except (ValueError, tf.errors.OpError) as error:
            said.append(str(error))
    said += [str(warning.message) for warning in warned]
    assert found == CLEAN or any(f"flows.csv, line {line}" in message for message in said)
