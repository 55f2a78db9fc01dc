"""Decides whether a dataset is valid, and whether its labels can be learned."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from orbitsynth.errors import InputError
from orbitsynth.models.training import Training, choose_device
from orbitsynth.models.weights import Weights
from orbitsynth.parsing.paths import expand_user_path
from orbitsynth.pipeline.reading import open_dataset
from orbitsynth.runner.fingerprint import compute_fingerprint, get_software_versions
from orbitsynth.store.content import hash_json
from orbitsynth.store.directory import translate_write_errors
from orbitsynth.store.runs import get_runs_directory
from orbitsynth.store.version import Reference
from orbitsynth.validation.overlap import describe_training_data, find_overlap
from orbitsynth.validation.reporting import plot_training_curves, write_report
from orbitsynth.validation.result import Validation
from orbitsynth.validation.statistics import (
    compute_intervals,
    run_permutation_test,
)
from orbitsynth.validation.validator import (
    SIGNIFICANCE_LEVEL,
    Metrics,
    Section,
    Validator,
    check_file_integrity,
    create_check,
    get_validator_class,
    run_all_checks,
)

BUDGETS = ("quick", "short", "standard", "paper")
CONTROL_CHECK_NAME = "a model learns nothing from shuffled labels"
TRAINING_ADVICE = "Run orbitsynth validate --budget standard to train on this dataset."


def validate(
    dataset: Reference,
    *,
    budget: str = "quick",
    device: str = "auto",
    model: str | None = None,
    weights: Reference | None = None,
    out: Reference | None = None,
    progress: bool = True,
) -> Validation:
    """Run the data checks, then score a reference model.

    A finished run is returned from its record, and an interrupted one resumes from its checkpoint.

    Args:
        dataset: A dataset directory, DIR@version, or an exported file.
        budget: "quick" scores pretrained weights on all items. "short", "standard" and "paper"
            train from scratch, and score on the test split.
        device: auto, cpu, or the name of an accelerator.
        model: Train only this baseline or ablation.
        weights: The pretrained weights for "quick". Defaults to the bundled ones.
        out: The directory of the run's record. Defaults to one beside the version.
        progress: Whether to show progress bars.
    Returns:
        The verdict, its evidence, and the paths of the report and of any trained weights.
    Raises:
        InputError: The dataset or weights cannot be read, or the arguments conflict.
    """
    data = open_dataset(dataset)
    budget = budget.lower()
    torch_device = choose_device(device)
    validator_class = get_validator_class(data.kind).select_class(data)
    model_name, pretrained = _select_model(data.kind, validator_class, budget, model, weights)
    integrity = check_file_integrity(data.version)
    run_key = [
        data.content_hash,
        integrity.passed,
        model and model_name,
        hashlib.sha256(pretrained.encode()).hexdigest() if pretrained else torch_device.type,
        [compute_fingerprint(__name__), compute_fingerprint(validator_class.__module__)],
    ]
    run_name = f"{budget}-{hash_json(run_key)[:10]}"
    directory = expand_user_path(out or get_runs_directory(data.version)).absolute() / run_name
    with (
        translate_write_errors(directory, "Set --out to a writable directory"),
        FileLock(directory / "run.lock"),
    ):
        if integrity.passed and (recorded := Validation.load_record(directory)):
            return recorded
        training = Training(torch_device, checkpoints=directory / "checkpoints", progress=progress)
        validator = validator_class(data, training)
        seconds: Metrics = {}
        with _measure_time(seconds, "checks"):
            checks = run_all_checks(validator, integrity)
        result = Validation(
            "inconclusive",
            "",
            checks,
            data.content_hash,
            budget,
            overlap=find_overlap(validator, pretrained, None) if pretrained else "",
            seconds=seconds,
            report=directory / "report.html",
        )
        sections: list[Section] = []
        if failures := [
            f"Failed: {check.name}: {check.detail}." for check in checks if not check.passed
        ]:
            result = replace(result, verdict="fail", reason=" ".join(failures))
        elif not model_name:
            result = replace(result, verdict="pass", reason="The checks pass.")
        elif obstacle := _find_obstacle(validator, pretrained):
            result = replace(result, reason=obstacle)
        else:
            result = replace(result, model=model_name)
            result, sections = _evaluate_models(validator, result, pretrained, not model, directory)
        if not failures and (causes := validator.describe_undetectable_labels()):
            result = _explain_undetectable_labels(result, causes)
        write_report(data, directory / "report.html", result.checks, result, sections)
        result.save_record(directory)
        shutil.rmtree(directory / "checkpoints", ignore_errors=True)
    return result


def _select_model(
    kind: str, validator: type[Validator], budget: str, model: str | None, weights: Reference | None
) -> tuple[str, Weights | None]:
    """Return the model's name, and its weights unless it is to be trained."""
    if budget not in BUDGETS:
        raise InputError(f"--budget must be one of {', '.join(BUDGETS)}, got {budget}")
    if not validator.model:
        if budget != "quick" or model or weights:
            raise InputError(
                f"{kind} has data checks only, so it takes no --budget, --model or --weights"
            )
        return "", None
    if budget == "quick":
        if model:
            raise InputError(
                f"--model {model} names a model to train, but --budget quick trains nothing"
            )
        pretrained = validator.load_reference(kind, weights)
        return pretrained.provenance["model"], pretrained
    if weights:
        raise InputError(f"--budget {budget} trains from scratch, so it takes no --weights")
    names = (validator.model, *validator.baselines, *validator.variants)
    if (name := (model or validator.model).lower()) not in names:
        raise InputError(f"there is no model {model} for {kind}. Choose one of: {', '.join(names)}")
    return name, None


def _find_obstacle(validator: Validator, pretrained: Weights | None) -> str:
    """Return why no model can be scored, or "" if one can."""
    advice = f"{validator.shortage_advice}, or --preset paper, and validate again."
    if not any(validator.count_examples(split) for split in validator.dataset.split_names):
        return f"The checks pass, but there are no {validator.example_noun} to score. {advice}"
    if pretrained:
        mismatch = validator.find_weights_mismatch(pretrained)
        return mismatch and f"The checks pass, but {mismatch}."
    for split in ("train", "val", "test"):
        required = validator.min_examples // (2 if split == "val" else 1)
        if (count := validator.count_examples(split)) < required:
            return (
                f"The {split} split has {count} {validator.example_noun}, and training needs "
                f"{required}. {advice}"
            )
    return ""


def _evaluate_models(
    validator: Validator,
    result: Validation,
    pretrained: Weights | None,
    train_baselines: bool,
    directory: Path,
) -> tuple[Validation, list[Section]]:
    split = None if pretrained else "test"
    (directory / "checkpoints").mkdir(exist_ok=True)
    with _measure_time(result.seconds, "model"):
        weights = pretrained or _train_with_provenance(validator, result.model, result.budget)
        scorer = validator.create_scorer(weights, split)
    control, p_value = run_permutation_test(scorer, validator.headline)
    baselines = validator.get_untrained_baselines() if pretrained else {}
    with _measure_time(result.seconds, "control and baselines"):
        if not pretrained:
            (weights_path := directory / "weights.safetensors").write_bytes(weights.encode())
            result = replace(result, weights=weights_path)
        if not pretrained and train_baselines:
            shuffled = validator.train_model(
                result.model, validator.get_control_budget(result.budget), shuffled=True
            )
            control_scorer = validator.create_scorer(shuffled, split)
            control = control_scorer.compute_metrics()
            chance = run_permutation_test(control_scorer, validator.headline)
            problems = list(filter(None, [validator.find_control_problem(control_scorer, *chance)]))
            check = create_check(CONTROL_CHECK_NAME, problems, "it is scored on the true labels")
            result = replace(result, checks=[*result.checks, check])
            budget = validator.get_baseline_budget(result.budget)
            baselines = {name: validator.train_model(name, budget) for name in validator.baselines}
            if budget != result.budget:
                caveat = f"Baselines had the {budget} budget; --model NAME gives one this budget."
                result = replace(result, caveat=caveat)
        baseline_metrics = {
            name: validator.create_scorer(w, split).compute_metrics()
            for name, w in baselines.items()
        }
    result = replace(
        result,
        scored_on=f"{scorer.example_count} {validator.example_noun} in "
        + ("the test split" if split else "all items"),
        headline=validator.headline,
        metrics=scorer.compute_metrics(),
        intervals=compute_intervals(scorer),
        p_value=p_value,
        baselines=baseline_metrics,
        control=control,
        further=validator.compute_further_metrics(weights, split),
    )
    verdict, reason = _decide_verdict(validator, result, scorer.example_count, pretrained)
    sections = [
        *scorer.create_sections(),
        *([] if pretrained else plot_training_curves(weights)),
        *validator.create_model_sections(weights),
    ]
    return replace(result, verdict=verdict, reason=reason), sections


def _decide_verdict(
    validator: Validator, result: Validation, example_count: int, pretrained: Weights | None
) -> tuple[str, str]:
    score = result.metrics[validator.headline]
    summary = f"{validator.headline} is {score:.3f} on {result.scored_on}"
    for check in (check for check in result.checks if not check.passed):
        return "fail", (
            f"Failed: {check.name}: {check.detail}. The labels reach the model by another route, so "
            "its score is no evidence."
        )
    if result.overlap:
        return (
            "inconclusive",
            f"{summary}, but {result.overlap}. Validate other data. {TRAINING_ADVICE}",
        )
    if example_count < validator.min_examples:
        return "inconclusive", (
            f"The checks pass and {summary}, but a verdict needs {validator.min_examples}. "
            f"{validator.shortage_advice}, and validate again."
        )
    is_significant = (result.p_value or 1.0) <= SIGNIFICANCE_LEVEL
    if is_significant and score >= validator.min_score:
        return (
            "pass",
            f"The checks pass, and {summary}: above chance and the floor of {validator.min_score}.",
        )
    summary += (
        f", above chance but below the floor of {validator.min_score}"
        if is_significant
        else ", no better than chance"
    )
    if pretrained:
        return "inconclusive", f"The weights do not transfer: {summary}. {TRAINING_ADVICE}"
    if is_significant and result.budget == "short":
        return "inconclusive", f"After a short training {summary}. {TRAINING_ADVICE}"
    if (
        is_significant
        and (train_count := validator.count_examples("train")) < validator.sufficient_examples
    ):
        return "inconclusive", (
            f"{summary}, and train has only {train_count} {validator.example_noun}. "
            f"{validator.shortage_advice}."
        )
    return "fail", f"The labels could not be learned: {summary} (p = {result.p_value or 1.0:.3f})."


def _explain_undetectable_labels(result: Validation, causes: list[str]) -> Validation:
    """More data or training cannot help, so that advice is replaced."""
    explanation = " ".join(f"{cause}." for cause in causes)
    if result.verdict == "pass":
        return replace(result, reason=f"{result.reason} {explanation}")
    if result.metrics:
        score = result.metrics[result.headline]
        explanation += f" {result.headline} is {score:.3f} on {result.scored_on}."
    return replace(result, verdict="inconclusive", reason=f"The checks pass, but {explanation}")


def _train_with_provenance(validator: Validator, model: str, budget: str) -> Weights:
    weights = validator.train_model(model, budget)
    provenance = {
        "trained_on": [describe_training_data(validator)],
        "budget": budget,
        "device": validator.training.device.type,
        "software": get_software_versions(),
    }
    return Weights(weights.tensors, weights.provenance | provenance)


@contextmanager
def _measure_time(seconds: Metrics, name: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    seconds[name] = round(time.perf_counter() - start_s, 1)
