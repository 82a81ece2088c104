"""A table gives the same numbers in every form, or a message that names the cause."""

import io
import itertools
import os
from decimal import Decimal
from unittest import mock

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from symme import InputError
from symme.cli.tables import columnar, text
from symme.cli.tables import reader as tables
from symme.cli.tables.request import Form, Request
from symme.storage.atomic import writing

VALUES = [1234.5, -0.25, 3, 0.001, 70.125]
CLEAN = "Größe,n\n1234.5,1\n-0.25,2\n3,3\n1e-3,4\n70.125,5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LONE = "Größe\n1234.5\n-0.25\n3\n0.001\n70.125\n"
FORMS = {
    "clean": CLEAN,
    "lone": LONE,
    "lone, with decimal commas": LONE.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "    ").replace("\n", "\n  "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "separator line": "sep=;\n" + GERMAN,
    "grouped by points": GERMAN.replace("1234", "1.234"),
    "grouped by spaces": GERMAN.replace("1234", "1\xa0234"),
    "grouped by commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.split()),
    "typographic minus": CLEAN.replace("-0", "−0"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "titles": "Survey of 2024, spring\nRows,5\n\n" + CLEAN,
    "padded title": "Größe,\n,\n" + CLEAN,
    "title over a lone column": "A survey\n" + LONE,
    "units": CLEAN.replace("n\n", "n\n(cm),[count]\n"),
    "blank rows": "\n\n" + CLEAN.replace("3,3\n", "3,3\n\n,\n  \n") + "\n\n",
    "missing": CLEAN + "NA,1\nn/a,2\n#N/A,3\nNaN,4\nnull,5\n,6\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "stray case and spaces": CLEAN.replace("Größe", " GRÖSSE  "),
    "line break in a cell": CLEAN.replace(",2", ',"two\nlines"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows": GERMAN.encode("cp1252"),
}


@pytest.fixture(params=["short", "long"])
def read(request, tmp_path, monkeypatch):
    """Read some content, once row by row and once as a long file would be."""
    if request.param == "long":
        monkeypatch.setattr(tables, "LONG_FILE", 1)

    def read(content, *columns, by=None, several=False, **form):
        path = tmp_path / "it's [a]*.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.read_table(path, columns, by=by, several=several, form=Form(**form))

    return read


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_numbers(read, name):
    assert read(FORMS[name], "größe").columns[0].tolist() == VALUES


@pytest.mark.parametrize(
    ("content", "column", "cause", "form", "values"),
    [
        ("a\n1,25\n2,5\n", None, "--decimal", {"decimal": ","}, [1.25, 2.5]),
        ("1,25\n2,5\n", "1", "--decimal", {"decimal": ","}, [1.25, 2.5]),
        ("1,25\n2,5\n", "2", "--delimiter ,", {"delimiter": ","}, [25, 5]),
        ("a, cm\n1,25\n2,5\n", "a, cm", "--decimal", {"decimal": ","}, [1.25, 2.5]),
        ("a,cm\n1,05\n2,5\n", "a", "--decimal", {"delimiter": ","}, [1, 2]),
        ("a b\n1,5 2\n2,5 3\n", "a", "--decimal", {"decimal": ","}, [1.5, 2.5]),
        ("x 1,5 2,5\ny 3,5 4,5\n", "3", "--decimal", {"decimal": ","}, [2.5, 4.5]),
        ("a\n1,234\n2,500\n", "a", "thousands", {"decimal": ","}, [1.234, 2.5]),
        ("a\n1,234.5\n2,000.0\n", None, "--decimal", {"decimal": "."}, [1234.5, 2000]),
        ("a\n1 234\n12 000\n", None, "--decimal", {"decimal": "."}, [1234, 12000]),
        ('a\n"1,234"\n987\n', None, "Line 2.*--decimal", {"decimal": "."}, [1234, 987]),
        ("a;b\n987;1\n1.234;2\n", "a", "Line 3.*--decimal", {"decimal": ","}, [987, 1234]),
        ("2024\n1.5\n2.5\n", None, "--header 1", {"header": 1}, [1.5, 2.5]),
        ("0\n1.5\n2.5\n", None, "--header 0", {"header": 0}, [0, 1.5, 2.5]),
        ("0,1\n1.5,4\n2.5,5\n", "1", "--header 1", {"header": 1}, [4, 5]),
        ("a\noops\n1\n2\n", None, "--header", {"header": 1, "first_row": 3}, [1, 2]),
        ("a\n<0.1\n1\n2\n", None, "Line 2 .*'<0.1'", {"missing": ("<0.1",)}, [1, 2]),
        ("a,b\ncm,kg\n1,2\n3,4\n", "a", "--first-row 3", {"first_row": 3}, [1, 3]),
        ("a,b\n1,2\n-,3\n5,6\n", "a", "Line 3.*--missing", {"missing": ("-",)}, [1, 5]),
        ("a,b\nx,2\ny,3\nTotal,5\n", "b", "--last-row 3", {"last_row": 3}, [2, 3]),
        ("a,b\n1.5,2\n3.5,4\n5.", "a", "Line 4.*cut short", {"last_row": 3}, [1.5, 3.5]),
        ("a\n1\n".encode("utf-16-le"), "a", "--encoding", {"encoding": "utf-16-le"}, [1]),
        ("ť\n1\n".encode("cp1250"), "ť", "--encoding", {"encoding": "cp1250"}, [1]),
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(read, content, column, cause, form, values):
    columns = [column] if column else []
    with pytest.raises(InputError, match=cause):
        read(content, *columns)
    assert read(content, *columns, **form).columns[0].tolist() == values


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("\ufeff", "empty"),
        ("a\n", "no values"),
        ("a,b\n,1\n,2\n", "no row with a value"),
        ("b,c\n1,2\n", "no column 'a'. Its columns are 'b', 'c'"),
        ("a,a\n1,2\n", "2 columns named"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* 3 cells"),
        ("a,b\n1\n3,4\n6,7\n", "Line 2 .* 1 cells"),
        ("a,b\n1,5,2\n3,5,4\n", "header .* 2 cells"),
        ("a,b\n1.5,2\na,b\n3,4\n", "Line 3 .*'a'"),
        ("a\n1.5\n2.5\n2,5\n", "Line 4.*decimal mark"),
        ("a\n1\ninf\n2\n", "Line 3"),
        ("a\n1\n1e999\n2\n", "Line 3"),
        ("a\n1\n1_0\n2\n", "Line 3"),
        ("a\n" + "1\n" * 900 + "ten\n", "Line 902"),
        ("a,b\n" + "1,x\n" * 900 + '2,"x\n3,y\n', "Line 902.*quote"),
        ("a,b\n" + "1,x\n" * 900 + '"1"5,x\n3,y\n', "Line 902.*quote"),
        ("a\n1\n2\0\0\0", "damaged"),
        (b"\xd0\xcf\x11\xe0 and so on", "xlsx"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_fault_is_named(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, "a")


def test_columns_without_names(read):
    assert read("0.5\n0.25\n").columns[0].tolist() == [0.5, 0.25]
    assert read("0.5 7\n0.25 8\n", "2").columns[0].tolist() == [7, 8]
    assert read("id,2019,2020\nx,1.5,2\ny,3,4\n", "2020").columns[0].tolist() == [2, 4]
    assert read("g,x\nx,1\ny,2\n", "x").columns[0].tolist() == [1, 2]
    assert read("a,g\n,x\n1,y\n2,z\n", several=True).names == ["a"]
    assert read(",a\n0,1.5\n1,2.5\n").names == ["a"]
    assert read(",a,kind,b\n0,1.5,x,2\n1,2.5,y,3\n", several=True).names == ["a", "b"]


def test_what_is_left_out_is_counted(read):
    table = read("Title\n\na,g\n(cm),\n1,x\n,y\n2,\n3, x\n\n", "a", by="g")
    assert (table.skipped, list(table.ignored)) == (2, [1, 4])
    assert [table.groups.labels[code] for code in table.groups.codes] == ["x", "x"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_a_long_file_is_read_by_arrow_to_the_bit(tmp_path, monkeypatch, delimiter):
    random = np.random.default_rng(0)
    values = random.normal(size=60_000) * 10.0 ** random.integers(-30, 30, 60_000)
    values[random.random(len(values)) < 0.01] = np.nan
    rows = (f'{x!r}{delimiter}"g{i // 25_000}"\r\n' for i, x in enumerate(values.tolist()))
    text = f"Title\r\nx{delimiter}g\r\n" + "".join(rows)
    (tmp_path / "a").write_text(text.replace(".", ",") if delimiter == ";" else text, newline="")
    monkeypatch.setattr(tables, "read_rows", None)
    table = tables.read_table(tmp_path / "a", ["x"], by="g")
    kept = np.flatnonzero(~np.isnan(values))
    assert table.columns[0].tolist() == values[kept].tolist()
    assert table.groups.codes.tolist() == (kept // 25_000).tolist()


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def saved(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


BINARY = {
    "xlsx": workbook(one=[["Title"], [], [None, "a", "g"], *([None, x, "x"] for x in VALUES)]),
    "npy": saved(lambda file: np.save(file, np.array([(x,) for x in VALUES], [("a", ">f8")]))),
    "parquet": saved(lambda file: parquet.write_table(pa.table({"A": [None, *VALUES]}), file)),
}


@pytest.mark.parametrize("kind", BINARY)
def test_binary_files_whole_and_cut_short(read, kind):
    assert read(BINARY[kind], "a").columns[0].tolist() == VALUES
    with pytest.raises(InputError, match=r"xlsx|array|Parquet"):
        read(BINARY[kind][:-9], "a")


def test_worksheets(read):
    book = workbook(one=[["a"], [1.125], ["2,5"]], two=[["a"], [1], [True]])
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read(book)
    assert read(book, sheet="ONE").columns[0].tolist() == [1.125, 2.5]
    with pytest.raises(InputError, match="Row 3"):
        read(book, sheet="two")


def test_arrays(read):
    matrix = saved(lambda file: np.save(file, [[1, 2], [3, -999], [5, 6]]))
    assert read(matrix, "2", missing=("-999",)).columns[0].tolist() == [2, 6]
    for array, cause in [([{}], "array"), ([1j], "real"), ([1, np.inf], "Row 2"), (1, "shape")]:
        with pytest.raises(InputError, match=cause):
            read(saved(lambda file, array=array: np.save(file, array)))


def test_a_slice_of_an_arrow_column_keeps_its_gaps():
    column = pa.chunked_array([pa.array([1.0, None, 3.0, None, 5.0])[2:]])
    np.testing.assert_array_equal(columnar._numbers(column).filled(np.nan), [3, np.nan, 5])


def test_a_write_is_whole_or_not_at_all(tmp_path):
    target, link = tmp_path / "out", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with pytest.raises(KeyboardInterrupt), writing(link) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (target.read_text(), sorted(os.listdir(tmp_path))) == ("old", ["link", "out"])
    with writing(link) as file:
        file.write(b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("code", ["-200", "-200.0", "-2e2", "-200,0"])
@pytest.mark.parametrize("cells", ["1.5\n-200.0\n -200\n-2E+02\n2", "1,5\n-200,00\n-200\n-2e2\n2"])
def test_a_missing_code_matches_by_value(read, cells, code):
    table = read("a;b\n" + cells.replace("\n", ";x\n") + ";x\n", "a", missing=(code,))
    assert (table.columns[0].tolist(), table.skipped) == ([1.5, 2], 3)


def test_a_missing_code_does_not_settle_the_decimal_mark(read):
    assert read("a;b\n-99.9;x\n1,5;x\n", "a", missing=("-99.9",)).columns[0].tolist() == [1.5]


def as_npy(**columns):
    return saved(lambda file: np.save(file, np.rec.fromarrays(columns.values(), names=[*columns])))


def as_parquet(**columns):
    return saved(lambda file: parquet.write_table(pa.table(columns), file))


def as_text(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("write", [as_npy, as_parquet])
@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("f4", "-999.9"),
        ("f4", "9.96921e36"),
        ("f2", "-99.9"),
        ("f8", "inf"),
        ("i8", str(2**63 - 1)),
    ],
)
def test_a_missing_code_in_the_columns_own_precision(read, write, kind, code):
    column = np.array(["1", code, "2"]).astype(kind)
    table = read(write(a=column), "a", missing=(code, "1e300", "1.5"))
    assert (table.columns[0].tolist(), list(table.rounded)) == ([1, 2], [])


@pytest.mark.parametrize("write", [as_npy, as_parquet, as_text])
def test_nan_and_missing_codes_are_no_group(read, write):
    labels = np.float32([0.1, np.nan, -99.9, 0.1])
    table = read(write(a=np.arange(5, 9), g=labels), "a", by="g", missing=("-99.90",))
    assert (table.groups.labels, table.skipped) == (["0.1"], 2)


@pytest.mark.parametrize(
    "write", [as_npy, as_parquet, as_text, lambda a: as_parquet(a=list(map(Decimal, a.tolist())))]
)
def test_integers_past_a_floats_reach(read, write):
    steps = np.arange(9)
    with pytest.raises(InputError, match=r"2\*\*53.*Subtract"):
        read(write(a=2**60 + steps), "a")
    assert list(read(write(a=2**60 + 1 + 10**15 * steps), "a").rounded) == ["a"]
    assert list(read(write(a=2**60 + 256 * steps), "a").rounded) == []


def test_a_formula_without_a_stored_value_is_counted(read):
    table = read(workbook(one=[["a", "g"], [1, "x"], ["=A2"], [2, "=B2"], ["=A2"]]), "a", by="g")
    assert (table.columns[0].tolist(), table.skipped) == ([1], 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_and_odd_words_are_decoded(encoding):
    for word, rows in itertools.product(
        ["€", "±", "ÄÖÜ", "é", "½", "−5", "µg/m³", "長さ"], [1, 300]
    ):
        data = f"{word};1\n".encode(encoding, "replace").decode(encoding) * rows
        assert text.decode(data.encode(encoding), "it", None) == data


ODD_CELLS = [
    *[
        "",
        " ",
        "NA",
        "nUll",
        "nan",
        "inf",
        "-9",
        "-9.0",
        " -9",
        "+1",
        "1.",
        ".5",
        "1e5",
        "1e",
        "0x1",
    ],
    *["1,5", "1.234", "1,234", "1 234", "1_0", "−1", "1e999", "9007199254740993", "Total", "\xa0"],
    *[
        '"1"',
        '""',
        '"1"5',
        '1"',
        '"',
        ' "1"',
        '"1" ',
        '"a""b"',
        '"a\nb"',
        '"a\rb"',
        "\t",
        "\n",
        "\x0c",
    ],
]


@settings(max_examples=300)
@given(
    st.sampled_from(",;\t| "),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.dictionaries(st.integers(3, 23), st.sampled_from(ODD_CELLS), max_size=3),
    st.sampled_from([(), ("-9",)]),
    st.sampled_from([None, "g"]),
)
def test_long_and_short_files_are_read_alike(delimiter, mark, newline, odd, missing, by):
    cells = ["a", "g", "c"]
    for row in range(7):
        cells += [f"{row}{mark}5", f"g{row % 2}", str(row)]
    cells = [odd.get(i, cell) for i, cell in enumerate(cells)]
    data = newline.join(delimiter.join(cells[i : i + 3]) for i in range(0, 24, 3)).encode()

    def outcome(long_file):
        # Few first rows leave the odd cells for the reader to meet, as deep in a long file.
        with mock.patch.multiple(tables, LONG_FILE=long_file, HEAD_ROWS=4):
            try:
                request, form = Request(["a"], None, by, False), Form(missing=missing)
                found = tables.read_cells(data, "it", request, form)
            except InputError as error:
                return str(error)
        groups = found.groups and [[*found.groups.labels, None][c] for c in found.groups.codes]
        return repr(found.columns[0].tolist()), groups, list(found.rounded)

    assert outcome(1) == outcome(len(data) + 1)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_an_open_stream_is_written_to_and_not_replaced(tmp_path, mode):
    with open(tmp_path / "log", mode, buffering=0) as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"before ")
        with writing(tmp_path / "link") as file:
            file.write(b"ours")
        log.write(b" after")
    assert (tmp_path / "log").read_text() == "before ours after"
