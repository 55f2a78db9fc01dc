"""The options of the debris exports."""

from typing import Literal

from pydantic import Field

from orbitsynth.datasets.debris.reader import Debris
from orbitsynth.datasets.debris.series_reader import EventSeries
from orbitsynth.errors import InputError
from orbitsynth.settings import Settings, validate_settings


class _Options(Settings):
    split: Literal["train", "val", "test"] | None
    source: Literal["estimate", "truth"] = "estimate"
    step_s: float = Field(default=60.0, ge=1, le=300)
    false_alarms: float = Field(default=0.0, ge=0, le=100)
    kessler: bool = False


def apply_options[Data: (Debris, EventSeries)](
    dataset: Data, split: str | None, *, accepts_series: bool = False, **options: object
) -> tuple[Data, _Options]:
    """Return the `split` of `dataset` and the validated options. Raises `InputError` if invalid."""
    if isinstance(dataset, EventSeries) and not accepts_series:
        raise InputError(
            "this dataset holds series of messages, so its formats are kelvins, cdm and h5"
        )
    valid = validate_settings(_Options, {"split": split, **options})
    return dataset.split(valid.split) if valid.split else dataset, valid
