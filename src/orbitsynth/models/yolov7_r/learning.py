"""Training of the detector (section 4)."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orbitsynth.models.training import Schedule, Training, fit_network
from orbitsynth.models.weights import Weights
from orbitsynth.models.yolov7_r.augmentation import (
    Canvas,
    build_mosaic,
    crop_example,
    jitter_colours,
    mix_canvases,
)
from orbitsynth.models.yolov7_r.detector import PLAIN_MODEL, stack_images
from orbitsynth.models.yolov7_r.examples import Example
from orbitsynth.models.yolov7_r.loss import ABSENT, compute_detection_loss
from orbitsynth.models.yolov7_r.network import SIZES, Conv, Network
from orbitsynth.processes import count_available_cores

POINTS_WEIGHTS = {"yolov7-r": 0.25, "yolov7-r-free": 0.0, PLAIN_MODEL: 0.0}
"""The models, each with the weight of its pseudo-box loss."""
VALIDATION_BATCH_SIZE = 8
Batch = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Budget:
    size: str
    batch: int
    """The number of crops in a step. A mosaic joins four."""
    passes: int
    """The number of passes over the training images, unless `max_step_count` is reached first."""
    max_step_count: float
    window_px: tuple[int, int]
    mosaic: float
    """The fraction of the steps that use it."""
    mixup: float
    validation_image_count: int
    schedule: Schedule
    side_px: int | None = None
    """The images' longer side; if None, it follows from the size of the boxes."""
    muon: bool = False
    """For the inner convolutions, instead of Adam. It converges in far fewer steps."""


def _build_nano_budget(epochs: int, passes: int, max_step_count: int) -> Budget:
    schedule = Schedule(
        epochs, 3e-3, epochs, weight_decay=0.05, warm_up_steps=100, final_rate_fraction=0.0
    )
    return Budget(
        "nano", 8, passes, max_step_count, (192, 320), 0.25, 0.02, 64, schedule, muon=True
    )


_PAPER = Schedule(300, 0.01, 300, weight_decay=5e-4, warm_up_steps=1000, momentum=0.937)
BUDGETS = {
    "short": _build_nano_budget(epochs=8, passes=30, max_step_count=800),
    "standard": _build_nano_budget(epochs=24, passes=150, max_step_count=9600),
    "paper": Budget("paper", 30, 300, math.inf, (480, 640), 0.8, 0.15, 1000, _PAPER, 640),
}


def train_detector(
    model: str,
    examples: Sequence[Example],
    validation: Sequence[Example],
    classes: Sequence[str],
    budget: Budget,
    training: Training,
    name: str = "",
    start: Weights | None = None,
) -> Weights:
    """Train a detector, and return the weights with the lowest validation loss.

    Args:
        model: A key of `POINTS_WEIGHTS`.
        examples: The training set.
        validation: The validation set.
        classes: The class names, in label order.
        budget: The network size, augmentation and schedule.
        training: The device, seed and checkpoint directory.
        name: Identifies the run's checkpoint. Defaults to `model`.
        start: Initial weights, for fine-tuning.
    """
    torch.manual_seed(training.seed)
    device = training.device
    size_px = max(examples[0].decode_image().shape)
    network = Network(SIZES[budget.size], len(classes), model != PLAIN_MODEL).to(device)
    if start:
        start.load_into(network)
    steps = min(budget.passes * len(examples) / budget.batch, budget.max_step_count)
    steps_per_epoch = math.ceil(steps / budget.schedule.epochs)
    waited_s = 0.0
    canvases = [
        Canvas(example.decode_image(), example.boxes, example.labels) for example in validation
    ]
    validation_batches = [
        _collate_batch(canvases[first : first + VALIDATION_BATCH_SIZE])
        for first in range(0, len(canvases), VALIDATION_BATCH_SIZE)
    ]
    use_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def compute_loss(batch: Batch) -> Tensor:
        images, boxes, labels = (tensor.to(device) for tensor in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            predictions = network(images)
        return compute_detection_loss(predictions, boxes, labels, POINTS_WEIGHTS[model])

    def iterate_losses(rng: np.random.Generator) -> Iterator[Tensor]:
        nonlocal waited_s
        for future in _prefetch_batches(examples, budget, size_px, steps_per_epoch, rng):
            wait_start_s = time.perf_counter()
            batch = future.result()
            waited_s += time.perf_counter() - wait_start_s
            yield compute_loss(batch)

    def compute_validation_loss() -> float:
        return float(np.mean([compute_loss(batch).item() for batch in validation_batches]))

    warm_up = min(budget.schedule.warm_up_steps, int(steps / 10))
    schedule = replace(budget.schedule, warm_up_steps=warm_up)
    start_s = time.perf_counter()
    conv_weights = [module.conv.weight for module in network.modules() if isinstance(module, Conv)]
    muon_parameters = conv_weights if budget.muon else []
    history = fit_network(
        name or model,
        network,
        iterate_losses,
        compute_validation_loss,
        schedule,
        training,
        muon_parameters,
    )
    metadata = {
        "kind": "components",
        "model": model,
        "size": budget.size,
        "classes": list(classes),
        "side": size_px,
        "histories": {model: history},
        "steps": steps_per_epoch * len(history),
        "share_waited_for_data": round(waited_s / (time.perf_counter() - start_s), 4),
    }
    return Weights(dict(network.state_dict()), metadata)


def _prefetch_batches(
    examples: Sequence[Example], budget: Budget, size_px: int, steps: int, rng: np.random.Generator
) -> Iterator[Future[Batch]]:
    """Each batch has a separate random stream, so thread timing does not affect the result."""
    pass_count = math.ceil(steps * budget.batch / len(examples))
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(pass_count)])
    thread_count = max(1, count_available_cores() // 2)
    queue = deque[Future[Batch]]()
    with ThreadPoolExecutor(thread_count) as pool:
        for step, batch_rng in enumerate(rng.spawn(steps)):
            selected = [examples[n] for n in order[step * budget.batch :][: budget.batch]]
            queue.append(pool.submit(sample_batch, selected, budget, size_px, batch_rng))
            if len(queue) > 2 * thread_count:
                yield queue.popleft()
        yield from queue


def sample_batch(
    examples: Sequence[Example], budget: Budget, size_px: int, rng: np.random.Generator
) -> Batch:
    """Augment `examples` into one batch of a random size, for multi-scale training."""
    smallest, largest = (min(length, size_px) // 32 for length in budget.window_px)
    if rng.random() < budget.mosaic:
        window = 32 * int(rng.integers(2 * smallest, smallest + largest + 1))
        starts = range(0, len(examples) - 3, 4)
        canvases = [build_mosaic(examples[start : start + 4], window, rng) for start in starts]
    else:
        width, height = (32 * rng.integers(smallest, largest + 1, 2)).tolist()
        canvases = [
            jitter_colours(crop_example(example, width, height, rng), rng) for example in examples
        ]
    return _collate_batch(
        [
            mix_canvases(canvas, canvases[index - 1], rng)
            if rng.random() < budget.mixup
            else canvas
            for index, canvas in enumerate(canvases)
        ]
    )


def _collate_batch(canvases: Sequence[Canvas]) -> Batch:
    rows = max(1, *(len(canvas.labels) for canvas in canvases))
    boxes = np.zeros((len(canvases), rows, 4), np.float32)
    labels = np.full((len(canvases), rows), ABSENT)
    for index, canvas in enumerate(canvases):
        count = len(canvas.labels)
        boxes[index, :count] = canvas.boxes
        labels[index, :count] = canvas.labels
    images = stack_images([canvas.image for canvas in canvases])
    return torch.from_numpy(images), torch.from_numpy(boxes), torch.from_numpy(labels).long()
