import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

import sva_bluesky as sva

ROWS = [["T", "note", "450.5", "500"], ["300", "a", "0.25", "1234.5"], ["310.5", "b", "-1.5", "2"]]


def joined(divider, rows=ROWS, end="\n"):
    return "".join(divider.join(row) + end for row in rows)


def read(tmp_path, content, name="t.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sva.read(tmp_path / name, **{"axes": "T", **options})


def assert_clean(points):
    assert [[p["T"], *p["pattern"], *p["abscissa"]] for p in points] == [
        [300, 0.25, 1234.5, 450.5, 500],
        [310.5, -1.5, 2, 450.5, 500],
    ]


@pytest.mark.parametrize(
    "content",
    [
        joined(","),
        joined("\t", end="\r"),
        joined(" "),
        "# " + joined(" "),
        joined(";").replace(".", ","),
        joined("\t").encode("utf-16"),
        joined("\t").replace("0.25", "0,25"),
        joined(",", end=",\r\n").encode("utf-8-sig"),
        joined(",").replace("note", "né").encode("cp1252"),
        "Exported today\nT,300\n\n" + joined(", ") + ",,,\n",
        joined(",").replace("T,", "t (K),").replace("450.5", "450.5 nm").replace("500", "500 nm"),
        joined(",", [[row[3], *row[:3]] for row in ROWS]),
    ],
)
def test_a_table_however_it_was_saved(tmp_path, content):
    assert_clean(read(tmp_path, content))


def test_a_workbook_with_a_cover_sheet(tmp_path, caplog):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("spectra")
    for row in (["T", "note", 450.5, 500], [300, None, 0.25, 1234.5], ["310.5", "b", -1.5, 2]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert_clean(sva.read(tmp_path / "t.xlsx", axes=["T"]))
    assert "'spectra' was read, and not 'Sheet'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (joined(",").replace("-1.5", "#DIV/0!"), r"t.csv: line 3, column '450.5': '#DIV/0!' is not a number"),
        (joined(",").replace("310.5", ""), "line 3, column 'T': the cell is empty"),
        (joined(",")[:-4], "line 3 has 3 cells, but the header has 4"),
        (joined(",") + "610.5,Total,1,2\n", "line 4 is a total"),
        (joined("\t").replace("1234.5", "1,234"), "line 2, .* one decimal mark"),
        (joined(",").replace("500", "450.50"), "two columns are named 450.5"),
        (joined(",").replace("T,", "temp,"), "no column is named 'T', only temp, note"),
        (joined(",", ROWS[:1]), "no row follows the header"),
        ("", "it is empty"),
    ],
)
def test_a_damaged_table_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_the_inputs_are_never_guessed(tmp_path):
    with pytest.raises(ValueError, match="--axes; there are T, note"):
        read(tmp_path, joined(","), axes=None)


def test_empty_cells_and_rows_are_reported(tmp_path, caplog):
    points = read(tmp_path, joined(",").replace("0.25", "") + "320,c,,\n")
    assert np.isnan(points[0]["pattern"][0]) and len(points) == 2
    assert "no change: t.csv:2" in caplog.text and "t.csv:4 is left out" in caplog.text


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(["t.csv", "t.xy", "t.dat"]),
    st.lists(st.tuples(st.integers(0, 60), st.text('01.,;-e\t\n "#ST', max_size=4)), max_size=4),
)
def test_damage_gives_points_or_a_message(tmp_path_factory, name, edits):
    text = joined(",") if name == "t.csv" else "#S 1\n#L q I\n1 2.5\n2 3.5\n3 1.5\n"
    for at, new in edits:
        text = text[:at] + new + text[at + 1 :]
    try:
        assert read(tmp_path_factory.getbasetemp(), text, name, axes="T" if name == "t.csv" else None)
    except ValueError as error:
        assert "damaged" not in str(error) and name in str(error)
