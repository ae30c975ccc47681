"""Published and expected cells: reading them, judging them and writing them out."""

import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from r_reference import (
    Close,
    Computed,
    MonteCarlo,
    Printed,
    Suite,
    Table,
    TableRun,
    Unavailable,
    expected_csv,
    r_names,
)
from r_reference.errors import StoredFileError, UsageError
from r_reference.published import read_published
from r_reference.reproduce import compare_cell, reproduce

NOISE = MonteCarlo(3, reason="a simulation")
CLOSE = Close(1e-12, reason="write.csv keeps 15 digits")


@pytest.mark.parametrize(
    ("printed", "cell", "verdict"),
    [
        ("0.050", Computed(0.0504), "agrees"),
        ("0.050", Computed(0.0506), "differs"),
        ("0.05", Computed(0.0506), "agrees"),
        ("−0.12", Computed(0.12), "differs"),
        ("2.8e-8", Computed(2.84e-8), "agrees"),
        ("2.8e-8", Computed(2.86e-8), "differs"),
        ("<0.001", Computed(1e-9), "agrees"),
        ("<0.001", Computed(0.0012), "differs"),
        ("1.0", Computed(np.nan), "differs"),
        ("1.0", Computed(1.1, spread=0.06), "agrees"),
        ("1.0", Computed(1.3, NOISE, spread=0.1), "agrees"),
        ("1.0", Computed(1.4, NOISE, spread=0.1), "differs"),
        ("1.0", Computed(9.0, NOISE, spread=np.inf), "differs"),
        ("yes", Computed("yes"), "agrees"),
        ("yes", Computed("no"), "differs"),
        ("1.0", Unavailable("private data"), "not run"),
        ("1.0", None, "differs"),
    ],
)
def test_a_cell_is_judged_as_printed(printed, cell, verdict):
    assert compare_cell(("row", "column"), printed, cell).verdict == verdict


CLEAN = {
    ("a", "estimate"): "1.5",
    ("a", "se"): "0.25",
    ("é, b", "estimate"): "-2",
    ("é, b", "se"): "NA",
}


@pytest.mark.parametrize(
    "text",
    [
        '"","estimate","se"\n"a",1.5,0.25\n"é, b",-2,NA\n',
        '"";"estimate";"se"\n"a";1,5;0,25\n"é, b";-2;NA\n',
        '"estimate"\t"se"\n"a"\t1.5\t0.25\n"é, b"\t-2\tNA\n',
        '"","term","estimate","se"\n"1","a",1.5,0.25\n"2","é, b",-2,NA\n',
        '\ufeffTable 1,,,\r\n,,,\r\nterm, estimate ,se,\r\n\r\na,1.5,0.25,\r\n"é, b",-2,NA,\r\n,,,\r\n',
        'Results; final\nterm,estimate,se\na,1.5,0.25\n"é, b",-2,NA',
        'Row,COLUMN,Published\na,estimate,1.5\na,se,0.25\n"é, b",estimate,-2\n"é, b",se,NA\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_published(tmp_path / "t.csv") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "a header and at least one row"),
        (b'term,n\na,"1,234"\n', "decimals or thousands"),
        (b"term;x\na;1,5\nb;2.5\n", "decimals or thousands"),
        (b"term,x,y\na,1,2\nb,1\nc,1,2\n", "'b,1' has 2 cells"),
        (b"A,,B\nterm,x,y\na,1,2\n", "column 2 has no heading"),
        (b"Results\nx\n1\n2\n", "keep one heading"),
        (b"term,x\na,1\nb,2\nNote: rounded\n", "'Note: rounded' has 1 cells"),
        (b"term,x,x\na,1,2\n", "stands twice"),
        (b"term,x\n\xe9,1\n", "line 2 is not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(StoredFileError, match=f"t.csv: .*{cause}"):
        read_published(tmp_path / "t.csv")


@pytest.mark.live
@pytest.mark.parametrize("write", ["write.csv(d, path)", "write.csv2(d, path, row.names = FALSE)"])
def test_values_that_r_wrote_serve_as_the_reference(r, tmp_path, write):
    path = tmp_path / "expected.csv"
    make = "d <- data.frame(term = c('a', 'b'), value = c(1 / 3, NA), kept = c(TRUE, FALSE))"
    r.value(f"function(path) {{ {make}; {write} }}", path=str(path))
    port = pd.DataFrame({"term": ["b", "a"], "kept": [False, True], "value": [np.nan, 1 / 3]})

    def verdict(frame):
        return reproduce(Suite(tmp_path), expected_csv("t", lambda: frame, path, CLOSE)).verdict

    assert verdict(port) == "agrees"
    for wrong in (
        port.assign(term=["a", "b"]),
        port.fillna(0),
        port.drop(columns="kept"),
        port.assign(more=1),
        port.round(9),
    ):
        assert verdict(wrong) == "differs"


def test_a_table_that_compares_nothing_does_not_pass(tmp_path):
    (tmp_path / "t.csv").write_text("term,x\na,NA\n")
    private = Table(
        "t",
        title="",
        published=tmp_path / "t.csv",
        compute=lambda _: {("a", "x"): Unavailable("private")},
    )
    assert not reproduce(Suite(tmp_path), private).passed
    assert not reproduce(
        Suite(tmp_path), expected_csv("t", lambda: {"a": np.nan}, private.published, Printed())
    ).passed
    with pytest.raises(UsageError, match="not simulated"):
        reproduce(Suite(tmp_path), private, TableRun(replicates=5))


def test_reproduce_writes_cells_in_reading_order_and_text_as_text(rparity, project):
    (project / "t.csv").write_text("term,x\n=cmd(),-1.0\nb,2.0\n")
    (project / "tables.py").write_text(
        "from r_reference import Printed, expected_csv\n"
        "test_t = expected_csv('t', lambda: {'b': 2.2, '=cmd()': -1.04}, 't.csv', Printed())"
    )
    assert rparity("reproduce", "t", "--suite", "tables.py", "--csv", "out.csv").status == 1
    assert list(csv.reader((project / "out.csv").read_text().splitlines())) == [
        ["row", "column", "published", "computed", "verdict"],
        ["'=cmd()", "x", "-1.0", "-1.04", "agrees"],
        ["b", "x", "2.0", "2.2", "differs"],
    ]


@pytest.mark.live
@pytest.mark.parametrize("library", ["patsy", "formulaic"])
def test_python_term_names_map_to_r(r, library):
    from r_reference.strategies import survival_cohort

    data = survival_cohort(1).rename(columns={"stop": "exit time"})
    quoted = "Q('exit time')" if library == "patsy" else "`exit time`"
    formula = f"z * group + flag + C(treat) + np.log(time) + I(age ** 2) + bs(x, df=4) + {quoted}"
    module = __import__(library)
    matrix = (
        module.dmatrix(formula, data, return_type="dataframe")
        if library == "patsy"
        else module.model_matrix(formula, data)
    )
    in_r = r.call(
        "function(d) model.matrix(~ z * group + flag + factor(treat) + log(time) + I(age^2) + bs(x, df = 4) + `exit time`, d)",
        {"d": data},
        packages=["splines"],
    ).value
    renamed = r_names(pd.DataFrame(matrix), like=in_r.columns)
    np.testing.assert_allclose(renamed[in_r.columns].to_numpy(float), in_r, atol=1e-12)


@pytest.mark.parametrize(
    ("cells", "right", "wrong"),
    [
        (["2", "4.25"], 2.004, 2.4),
        (["0", "0.0312"], 0.00004, 0.4),
        (["1e+05", "2.5"], 100_000.04, 140_000),
        (["1e-04", "0.000123"], 1.004e-4, 1.4e-4),
        (["123", "0.00456"], 123.4, 123.6),
        (["2", "4.20"], 2.4, 2.6),
    ],
)
def test_zeros_that_r_dropped_do_not_loosen_a_cell(tmp_path, cells, right, wrong):
    (tmp_path / "t.csv").write_text("term,x\na,{}\nb,{}".format(*cells))

    def verdict(a):
        port = {"a": a, "b": float(cells[1])}
        table = expected_csv("t", lambda: port, tmp_path / "t.csv", Printed())
        return reproduce(Suite(tmp_path), table).verdict

    assert (verdict(right), verdict(wrong)) == ("agrees", "differs")


def test_a_semicolon_in_quoted_text_is_no_separator(tmp_path):
    (tmp_path / "t.csv").write_text('"","x","note"\n"a",1,"low; flat"\n')
    assert read_published(tmp_path / "t.csv") == {("a", "x"): "1", ("a", "note"): "low; flat"}


def computed_table(folder, compute):
    (folder / "t.csv").write_text("term,1,1.5\na,NA,7\n")
    return Table("t", title="", published=folder / "t.csv", compute=compute)


def test_missing_and_unavailable_cells_together_prove_nothing(tmp_path):
    cells = {("a", "1"): Computed(np.nan), ("a", "1.5"): Unavailable("private")}
    assert not reproduce(Suite(tmp_path), computed_table(tmp_path, lambda _: cells)).passed


def test_a_table_that_raises_differs(tmp_path):
    check = reproduce(Suite(tmp_path), computed_table(tmp_path, lambda _: 1 / 0))
    assert check.verdict == "differs"
    assert "ZeroDivisionError" in check.faults[0]


def test_a_ledger_entry_covers_its_own_cell_alone(tmp_path):
    (tmp_path / "ledger.toml").write_text(
        'format = 1\n[[discrepancy]]\nid = "d"\ntarget = "t"\noutputs = ["a | 1"]\n'
        'witness = "a | 1"\ncause = "a misprint"\nright = "python"'
    )
    cells = {("a", "1"): Computed(3.0), ("a", "1.5"): Computed(np.nan)}
    table = computed_table(tmp_path, lambda _: cells)
    check = reproduce(Suite(tmp_path, tables=[table]), table)
    assert [c.verdict for c in check.comparisons] == ["known", "differs"]


@pytest.mark.parametrize("text", ["x,\n1.5,\n-2,\n3,\n", "sep=,\nx\n1.5\n-2\n3\n"])
def test_a_single_column_keeps_its_heading_and_every_number(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert read_published(tmp_path / "t.csv") == {
        ("1", "x"): "1.5",
        ("2", "x"): "-2",
        ("3", "x"): "3",
    }


@pytest.mark.parametrize("printed", ["(0.25)", "0.25-", "1 234.5", "1,234.5", "#DIV/0!", "1e400"])
def test_a_cell_that_is_no_plain_number_says_so(printed):
    found = compare_cell(("row", "column"), printed, Computed(0.25))
    assert (found.verdict, f"{printed!r} is no plain number" in found.remark) == ("differs", True)


@pytest.mark.parametrize(
    ("port", "verdict"),
    [({8: 14, 4: 11}, "agrees"), ({8: 11, 4: 14}, "differs"), ([11, 14], "agrees")],
)
def test_row_names_that_are_numbers_align_by_name(tmp_path, port, verdict):
    (tmp_path / "t.csv").write_text('"","n"\n"4",11\n"8",14\n')
    table = expected_csv("t", lambda: port, tmp_path / "t.csv", Printed())
    assert reproduce(Suite(tmp_path), table).verdict == verdict


@pytest.mark.parametrize(
    ("text", "port", "verdict"),
    [
        ("n\n14\n11\n9\n", {3: 14, 1: 11, 2: 9}, "agrees"),
        ("n\n11\n9\n14\n", {3: 14, 1: 11, 2: 9}, "differs"),
        (",n\n0,14\n1,11\n0,9\n", [14, 11, 9], "agrees"),
        ("age,n\n<65,14\n>65,11\n", {">65": 11, "<65": 14}, "agrees"),
    ],
)
def test_rows_align_by_name_only_where_the_file_names_them(tmp_path, text, port, verdict):
    (tmp_path / "t.csv").write_text(text)
    table = expected_csv("t", lambda: port, tmp_path / "t.csv", Printed())
    assert reproduce(Suite(tmp_path), table).verdict == verdict


def test_a_quick_run_says_that_it_is_one(tmp_path):
    cells = {("a", "1"): Computed(np.nan), ("a", "1.5"): Computed(9.0, NOISE, spread=5)}
    table = replace(computed_table(tmp_path, lambda _: cells), simulated=True)
    assert reproduce(Suite(tmp_path), table).notes == []
    (note,) = reproduce(Suite(tmp_path), table, TableRun(replicates=2)).notes
    assert "Not the published run: --replicates 2" in note


PRIVATE = """
from pathlib import Path
from r_reference import Computed, Table, Unavailable

test_tables = [
    Table(name, title="", published=Path("1.csv"), compute=lambda run, cell=cell: {("a", "sd"): cell})
    for name, cell in [("open", Computed(1.0)), ("private", Unavailable("patients' records"))]
]
"""


def test_a_table_that_nobody_can_recompute_fails_a_report_only_if_asked_for(rparity, project):
    (project / "1.csv").write_text("row,column,published\na,sd,1.00\n")
    (project / "paper.py").write_text(PRIVATE)
    finished = rparity("report", "--suite", "paper.py")
    assert finished.status == 0
    assert "1 agrees, 0 known, 0 differs, 1 not run" in finished.text
    assert rparity("report", "--suite", "paper.py", "--table", "private").status == 1
