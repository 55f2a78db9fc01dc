"""Scores a user's predictions by the reference model's protocol, and compares them with it."""

import warnings
from dataclasses import dataclass

from orbitsynth.errors import InputError
from orbitsynth.models.training import Training, choose_device
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.store.version import Reference
from orbitsynth.validation.overlap import find_overlap
from orbitsynth.validation.pose_scoring import PoseScorer, is_pose_file
from orbitsynth.validation.statistics import compute_intervals, run_permutation_test
from orbitsynth.validation.validator import Metrics, get_validator_class


@dataclass(frozen=True)
class Score:
    """The metrics of a user's predictions. Fields mean the same as in `Validation`."""

    split: str
    examples: int
    metrics: Metrics
    intervals: dict[str, tuple[float, float]]
    p_value: float
    control: Metrics
    baselines: dict[str, Metrics]
    overlap: str


def score(
    dataset: Reference,
    predictions: Reference,
    *,
    split: str = "test",
    weights: Reference | None = None,
    device: str = "auto",
    progress: bool = True,
) -> Score:
    """Score a file of predictions, the reference model, and the baselines that need no training.

    Args:
        dataset: A dataset directory, DIR@version, or an exported file.
        predictions: The file of predictions, in the format that `predict` writes, or of poses.
        split: The split to score, or "all".
        weights: The reference model's weights. Defaults to the bundled ones.
        device: auto, cpu, or the name of an accelerator.
        progress: Whether to show progress bars.
    Raises:
        InputError: A file is invalid, or the split has no examples.
    """
    data = open_dataset(dataset)
    selected = None if split.lower() == "all" else split.lower()
    path = expand_user_path(predictions)
    validator_class = get_validator_class(data.kind)
    # Images with poses score them, whatever their reference model predicts.
    if hasattr(data, "read_mesh") and (not validator_class.model or is_pose_file(path)):
        poses = PoseScorer(data, path, selected)
        control, p_value = run_permutation_test(poses, "success_rate")
        metrics = poses.compute_metrics()
        return Score(
            split.lower(),
            poses.example_count,
            metrics,
            compute_intervals(poses),
            p_value,
            control,
            {},
            "",
        )
    validator = validator_class.select_class(data, path)(
        data, Training(choose_device(device), progress=progress)
    )
    if selected and not validator.count_examples(selected):
        raise InputError(
            f"the {selected} split has no {validator.example_noun}. Choose another --split, or all"
        )
    scorer = validator.create_file_scorer(path, selected)
    reference = validator.load_reference(data.kind, weights)
    baselines = validator.get_untrained_baselines()
    if overlap := find_overlap(validator, reference, selected):
        warnings.warn(f"the reference model's score may be inflated: {overlap}", stacklevel=2)
    if mismatch := validator.find_weights_mismatch(reference):
        warnings.warn(f"the reference model is not scored: {mismatch}", stacklevel=2)
    else:
        baselines = {reference.provenance["model"]: reference} | baselines
    control, p_value = run_permutation_test(scorer, validator.headline)
    return Score(
        split.lower(),
        scorer.example_count,
        scorer.compute_metrics(),
        compute_intervals(scorer),
        p_value,
        control,
        {
            name: validator.create_scorer(baseline, selected).compute_metrics()
            for name, baseline in baselines.items()
        },
        overlap,
    )
