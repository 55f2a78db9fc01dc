import pytest

from orbitsynth.errors import InputError
from orbitsynth.parsing.csv_files import read_rows, write_rows


def read_ranges(tmp_path, text):
    (file := tmp_path / "table.csv").write_text(text, "utf-8")
    return [row.parse_number("range_km") for row in read_rows(file, ("range_km", "frame"))]


@pytest.mark.parametrize(
    "text",
    [
        "range_km,frame\n1.2,0\n",
        "Pass 4\n\nRange (km);Frame\n# near\n;\n1,200;0\n",
        'frame\trange km\n0\t"1,2"\n',
        "# range_km frame\n  1.2   0\n",
        'note,range_km,frame\n"two\nlines",1.2,0\n',
    ],
)
def test_tables_as_people_save_them_give_the_same_values(tmp_path, text):
    assert read_ranges(tmp_path, text) == [1.2]


@pytest.mark.parametrize("cell", ["#N/A", "#DIV/0!", "###", '"1,200"', "nan", "1,2,3", '"1'])
def test_an_invalid_or_ambiguous_cell_is_named_by_line(tmp_path, cell):
    with pytest.raises(InputError, match="line 3"):
        read_ranges(tmp_path, f"range_km,frame\n1,0\n{cell},1\n")


@pytest.mark.parametrize("cell", ["1,234,567.5", "1.234.567,5", "1\xa0234\xa0567,5", "1'234'567.5"])
def test_grouped_digits_are_one_number(tmp_path, cell):
    assert read_ranges(tmp_path, f"range_km;frame\n{cell};0\n1.200;0\n") == [1234567.5, 1.2]


def test_an_unmatched_quotation_mark_does_not_hide_rows(tmp_path):
    with pytest.raises(InputError, match="line 2: a quotation mark"):
        read_ranges(tmp_path, 'range_km,frame,note\n1,0,"near\n2,1,far\n')


def test_text_that_looks_like_a_formula_stays_text(tmp_path):
    write_rows(tmp_path / "out.csv", ["name", "x"], [{"name": "=1+1", "x": -2.5}])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=1+1,-2.5"
