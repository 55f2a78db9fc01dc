"""Detection of components in images of any size."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from orbitsynth.arrays import Array
from orbitsynth.errors import InputError
from orbitsynth.models.weights import Weights
from orbitsynth.models.yolov7_r.examples import resize_image
from orbitsynth.models.yolov7_r.network import SIZES, STRIDES, Network

PLAIN_MODEL = "yolov7"
DETECTION = np.dtype([("label", "i4"), ("confidence", "f8"), ("box_px", "f8", 4)])
"""A label counts from 0. A box is x, y, width and height, as in the datasets."""
CONFIDENT = 0.4
"""The default minimum confidence of a reported detection."""
MIN_CONFIDENCE = 0.02
MAX_CANDIDATE_COUNT = 1000
MAX_DETECTION_COUNT = 100
NMS_IOU = 0.55


class Detector:
    """A trained network with its pre- and post-processing.

    Raises:
        InputError: `weights` are not those of this model.
    """

    def __init__(self, weights: Weights, device: torch.device) -> None:
        metadata = weights.provenance
        if metadata.get("size") not in SIZES or not {"classes", "side"} <= metadata.keys():
            raise InputError(
                f"the weights must state classes, side and a size of {' or '.join(SIZES)}, got "
                f"size={metadata.get('size')}. Train them again with orbitsynth validate"
            )
        self.classes: list[str] = metadata["classes"]
        network = Network(
            SIZES[metadata["size"]], len(self.classes), metadata["model"] != PLAIN_MODEL
        )
        weights.load_into(network)
        self._network = network.fuse_layers().to(device)
        self._device = device
        self._size_px = metadata["side"]

    @torch.inference_mode()
    def detect_parts(self, images: Sequence[Array]) -> list[Array]:
        """Return the `DETECTION` rows of each of the 8-bit RGB `images`, by descending confidence."""
        inputs = [resize_image(image, self._size_px) for image in images]
        predictions = self._network(torch.from_numpy(stack_images(inputs)).to(self._device))
        probabilities = predictions.logits.sigmoid().cpu().numpy()
        boxes = predictions.boxes.cpu().numpy()
        return [
            _suppress_non_maxima(
                probabilities[index], boxes[index], inputs[index].shape[1::-1], image.shape[1::-1]
            )
            for index, image in enumerate(images)
        ]


def stack_images(images: Sequence[Array]) -> Array:
    """Stack `images`, zero-padded below and to the right to a multiple of the largest stride."""
    largest = np.max([image.shape[:2] for image in images], axis=0)
    batch = np.zeros((len(images), *(largest + np.negative(largest) % STRIDES[-1]), 3), np.uint8)
    for index, image in enumerate(images):
        batch[index, : image.shape[0], : image.shape[1]] = image
    return batch


def _suppress_non_maxima(
    probabilities: Array, boxes: Array, input_size: Sequence[int], image_size: Sequence[int]
) -> Array:
    cells, labels = np.nonzero(probabilities > MIN_CONFIDENCE)
    best = np.argsort(-probabilities[cells, labels])[:MAX_CANDIDATE_COUNT]
    detections: Array = np.zeros(len(best), DETECTION)
    detections["label"] = labels[best]
    detections["confidence"] = probabilities[cells[best], labels[best]]
    corners = boxes[cells[best]].reshape(-1, 2, 2).clip(0, input_size) * np.divide(
        image_size, input_size
    )
    detections["box_px"] = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
    detections = detections[(detections["box_px"][:, 2:] > 0).all(axis=1)]
    boxes_px, confidences, classes = (
        detections[name].tolist() for name in ("box_px", "confidence", "label")
    )
    selected = cv2.dnn.NMSBoxesBatched(boxes_px, confidences, classes, 0, NMS_IOU)
    return detections[np.asarray(selected, int)[:MAX_DETECTION_COUNT]]
