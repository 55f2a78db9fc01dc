"""From a 3-D model to a keypoint network, and its SPEED score on an unseen approach.

    python examples/pose.py hubble.glb --size-m 13.2

The network trains on stills from random directions. It predicts a heat map for each keypoint, and
PnP with RANSAC turns their peaks into a pose. The approach is only used for the score.
"""

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

import orbitsynth

SIDE_PX = 128
STRIDE = 4
BATCH_SIZE = 16

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("model")
parser.add_argument("--size-m", type=float, help="the model's greatest length, in metres")
parser.add_argument("--count", type=int, default=1500, help="the number of training images")
parser.add_argument("--steps", type=int, default=4000, help="the number of training steps")
parser.add_argument("--out", type=Path, default=Path("data/pose"))
arguments = parser.parse_args()

spacecraft = orbitsynth.load_spacecraft(arguments.model, arguments.size_m)
camera = orbitsynth.Camera.from_fov(SIDE_PX, SIDE_PX, fov_deg=40)
common = {"model": spacecraft, "camera": camera, "renderer": "native", "quality": "draft"}
stills = orbitsynth.gen_components(
    arguments.out / "stills",
    count=arguments.count,
    set={"views.size": [0.35, 1.0], "views.offset": 0.08, "lighting.phase_deg": [0, 130]},
    **common,
)
# From where the spacecraft fills a third of the image to where it fills all of it.
ranges = {"start_range_m": 7 * spacecraft.radius_m, "contact_m": 2 * spacecraft.radius_m}
approach = orbitsynth.gen_proximity(
    arguments.out / "approach",
    scenario="v-bar",
    count=1,
    frames=60,
    seed=1,
    set={"approach": ranges, "target.mode": "tumble", "orbit.min_sunlit_fraction": 1},
    **common,
)


def build_block(in_channels, out_channels, stride=1, dilation=1):
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())


class KeypointNetwork(nn.Module):
    def __init__(self, keypoint_count):
        super().__init__()
        self.fine = nn.Sequential(build_block(3, 16, 2), build_block(16, 32, 2))
        self.coarse = nn.Sequential(
            build_block(32, 64, 2),
            build_block(64, 96, 2),
            build_block(96, 96),
            build_block(96, 96, dilation=2),
            nn.Conv2d(96, 32, 1),
            nn.Upsample(scale_factor=4, mode="bilinear"),
        )
        self.head = nn.Sequential(build_block(32, 32), nn.Conv2d(32, keypoint_count, 1))

    def forward(self, images):
        """Return the log-probabilities [batch, keypoints, cells] for 8-bit `images` [batch, H, W, 3]."""
        features = self.fine(images.permute(0, 3, 1, 2) / 64 - 1)
        return self.head(features + self.coarse(features)).flatten(2).log_softmax(2)


device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
torch.manual_seed(0)
samples = list(orbitsynth.TorchDataset(stills.path))
images, keypoints = (
    torch.tensor(np.array([sample[key] for sample in samples]), device=device)
    for key in ("image", "keypoints")
)
positions_m = np.array(samples[0]["keypoint_positions"], float)
cell_centres = torch.arange(0, SIDE_PX, STRIDE, device=device) + (STRIDE - 1) / 2
cells_px = torch.cartesian_prod(cell_centres, cell_centres).flip(1)

network = KeypointNetwork(len(positions_m)).to(device)
optimiser = torch.optim.AdamW(network.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=arguments.steps)
for step in range(arguments.steps):
    rows = torch.randint(len(images), (BATCH_SIZE,))
    batch = images[rows]
    x, y, state = keypoints[rows].unbind(2)
    for _ in range(step % 4):  # A quarter turn of the image is a roll of the camera.
        batch, x, y = batch.rot90(1, (1, 2)), y, SIDE_PX - 1 - x
    targets = (-torch.cdist(torch.stack([x, y], 2), cells_px).square() / STRIDE**2).softmax(2)
    gains = torch.empty(BATCH_SIZE, 1, 1, 1, device=device).uniform_(0.6, 1.8)
    log_probabilities = network((batch * gains).clamp(max=255))
    loss = -((targets * log_probabilities).sum(2) * (state > 0)).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()
    if step % 500 == 0:
        print(f"Step {step}: loss {loss.item():.2f}")

network.eval()
predictions = arguments.out / "poses.csv"
with predictions.open("w", newline="") as file, torch.no_grad():
    writer = csv.writer(file)
    writer.writerow(["id", "tx", "ty", "tz", "rx", "ry", "rz"])
    for frame in approach.open()[0]:
        probabilities = network(torch.tensor(frame.image[None], device=device))[0].exp()
        # The centroid of the cells around each peak.
        is_near = torch.cdist(cells_px[probabilities.argmax(1)], cells_px) < 2 * STRIDE
        weights = nn.functional.normalize(probabilities * is_near, 1)
        points_px = (weights @ cells_px).double().cpu().numpy()
        is_solved, rotation, translation, _ = cv2.solvePnPRansac(
            positions_m, points_px, camera.matrix, None, reprojectionError=STRIDE
        )
        if not is_solved:
            _, rotation, translation = cv2.solvePnP(
                positions_m, points_px, camera.matrix, None, flags=cv2.SOLVEPNP_SQPNP
            )
        rotation = cv2.Rodrigues(cv2.Rodrigues(rotation)[0])[0]  # At most half a turn.
        writer.writerow([frame.id, *translation.ravel(), *rotation.ravel()])

score = orbitsynth.score(approach.path, predictions, split="all")
print(
    "SPEED score {speed_score:.3f}: orientation {orientation_score:.3f} rad, "
    "position {position_score:.3f}".format(**score.metrics)
)
print(f"With shuffled labels: {score.control['speed_score']:.3f}")
