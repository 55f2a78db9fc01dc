import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orbitsynth.errors import InputError
from orbitsynth.pipeline.where import evaluate_filter
from orbitsynth.store.content import as_table

TABLE = as_table(
    [
        dict(zip(("id", "target", "frames", "range_km", "fused"), row, strict=True))
        for row in (
            ("000000", "gaofen-6", 135, 80.5, True),
            ("000001", "café sat", 180, 400.0, False),
            ("000012", "gaofen-6", 225, np.nan, False),
        )
    ]
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("target == gaofen-6", [0, 2]),
        ("Target = 'café sat'", [1]),
        ("target == “café sat”", [1]),
        ("100 < range_km <= 4e2", [1]),
        ("frames>135 AND NOT fused", [1, 2]),
        ("fused or frames == 180 and range_km < 0", [0]),
        ("(fused | (frames == 180)) & ~(range_km < 100)", [1]),
        ('target not in ["café sat", x,]', [0, 2]),
        ("frames in (135, 225)", [0, 2]),
        ("id >= 1", [1, 2]),
        ("id == '000012'", [2]),
        ("fused == False", [1, 2]),
        ("frames > range_km", [0]),
        ("range_km > -1", [0, 1]),
    ],
)
def test_a_filter_selects_the_rows_that_satisfy_it(expression, expected):
    assert np.flatnonzero(evaluate_filter(expression, TABLE)).tolist() == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "expected a column or a value, got the end"),
        ("frame > 1", "no column frame. Did you mean frames"),
        ("frames > many", "holds numbers, but is compared with many"),
        ("frames", "expected a comparison"),
        ("frames > 1 fused", "expected and, or, or the end"),
        ("(fused", "expected \\), got the end"),
        ("target == 'a", "not closed"),
        ("len(target) > 1", "no column len"),
        ("frames * 2 > 1", "expected a comparison"),
        ("(" * 1000, "nested too deeply"),
    ],
)
def test_an_invalid_filter_is_rejected_with_its_cause(expression, message):
    with pytest.raises(InputError, match=message):
        evaluate_filter(expression, TABLE)


WORDS = ["id", "target", "frames", "fused", "1", "x", "''", "and", "not", "in", *"()[],<=~'“"]


@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join))
def test_any_text_gives_a_mask_or_an_input_error(expression):
    try:
        mask = evaluate_filter(expression, TABLE)
    except InputError:
        return
    assert (mask.dtype, mask.shape) == (bool, (3,))
