"""The layers that KG-FGNN shares with its baselines, and those baselines (section 4.3.2)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from orbitsynth.models.kg_fgnn.inputs import (
    DEEP_FEATURE_COUNT,
    LOS_FEATURE_COUNT,
    MOTION_FEATURE_COUNT,
)
from orbitsynth.scenarios.labels import WINDOW_FRAMES

NODE_WIDTH = 32
TRUNK_WIDTH = 256
POOLING_GRIDS = (1, 2, 4)
Tensors = dict[str, Tensor]


def build_mlp(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Return linear layers between `widths`, with `dropout` before each and ReLU between them."""
    layers: list[nn.Module] = []
    for input_width, output_width in pairwise(widths):
        layers += [nn.Dropout(dropout), nn.Linear(input_width, output_width), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class DeepEncoder(nn.Module):
    """Three convolutions and pyramid pooling (Table 8), then a linear layer to the 16 deep nodes."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, out_channels in pairwise((2, 32, 64, NODE_WIDTH)):
            layers += [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.ReLU(inplace=True)]
        self.convolutions = nn.Sequential(*layers)
        self.nodes = nn.Linear(
            NODE_WIDTH * sum(n * n for n in POOLING_GRIDS), DEEP_FEATURE_COUNT * NODE_WIDTH
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the nodes [frames, 16, 32], and the mean of the feature maps [frames, 32]."""
        maps = self.convolutions(images.contiguous(memory_format=torch.channels_last))
        finest = nn.functional.max_pool2d(maps, maps.shape[-1] // POOLING_GRIDS[-1])
        pooled = [
            nn.functional.max_pool2d(finest, POOLING_GRIDS[-1] // n).flatten(1)
            for n in POOLING_GRIDS
        ]
        nodes = self.nodes(torch.cat(pooled, dim=1)).unflatten(1, (DEEP_FEATURE_COUNT, NODE_WIDTH))
        return nn.functional.layer_norm(nodes, (NODE_WIDTH,)), maps.mean(dim=(2, 3))


class Shortcut(nn.Module):
    """Maps the motion and line-of-sight features directly to the heads' logits."""

    def __init__(self) -> None:
        super().__init__()
        self.frame = nn.Sequential(build_mlp(MOTION_FEATURE_COUNT, 96, 24, dropout=0.1), nn.ReLU())
        self.spin = build_mlp(WINDOW_FRAMES * 24, 96, 2, dropout=0.1)
        self.burn = build_mlp(WINDOW_FRAMES * LOS_FEATURE_COUNT, 96, 64, 1)

    def forward(self, motion: Tensor, line_of_sight: Tensor) -> Tensor:
        """Return logits [clips, windows, 2 heads, 3 classes] from these fields of a batch."""
        spin = self.spin(self.frame(motion / 3).unfold(1, WINDOW_FRAMES, 1).flatten(2))
        # A deceleration is the mirror image of an acceleration.
        mirrored = line_of_sight * line_of_sight.new_tensor([-1, -1, -1, 1])
        burn = torch.cat([self.burn(line.flatten(2)) for line in (line_of_sight, mirrored)], dim=-1)
        return nn.functional.pad(torch.stack([spin, burn], dim=2), (1, 0))


class Trunk(nn.Module):
    """The layers between the frames and the two heads.

    `forward` maps encoded frames and the line of sight, each [windows, 10, ...], to [windows, 256].
    """

    def encode_frames(self, frames: Tensors) -> Tensors:
        """Return what is computed once per frame, however many windows contain the frame."""
        raise NotImplementedError

    def compute_auxiliary_loss(self, windows: Tensors) -> Tensor | float:
        """Return the loss that training adds to the event loss."""
        return 0.0


class _DeepFeatureTrunk(Trunk):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = DeepEncoder()
        self.project = nn.Linear(DEEP_FEATURE_COUNT * NODE_WIDTH, TRUNK_WIDTH)

    def encode_frames(self, frames: Tensors) -> Tensors:
        return {"deep": self.project(self.encoder(frames["images"])[0].flatten(1))}


class CnnLstm(_DeepFeatureTrunk):
    """A two-layer LSTM on the deep features."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(TRUNK_WIDTH, TRUNK_WIDTH, num_layers=2, batch_first=True)

    def forward(self, windows: Tensors) -> Tensor:
        return self.lstm(windows["deep"])[0][:, -1]


class Transformer(_DeepFeatureTrunk):
    """A two-layer transformer encoder on the deep features."""

    def __init__(self) -> None:
        super().__init__()
        self.positions = nn.Parameter(0.1 * torch.randn(WINDOW_FRAMES, TRUNK_WIDTH))
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(TRUNK_WIDTH, 4, 512, batch_first=True) for _ in range(2))
        )

    def forward(self, windows: Tensors) -> Tensor:
        return self.layers(windows["deep"] + self.positions).mean(dim=1)


class LightCurveLstm(Trunk):
    """TA-LSTM: temporal attention on the window's light curve alone."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 64, batch_first=True)
        self.attention = nn.Linear(64, 1)
        self.out = nn.Linear(64, TRUNK_WIDTH)

    def encode_frames(self, frames: Tensors) -> Tensors:
        return {"flux": torch.sinh(frames["images"][:, 0]).mean(dim=(1, 2)).clamp(min=1e-4).log()}

    def forward(self, windows: Tensors) -> Tensor:
        light_curve = windows["flux"] - windows["flux"].mean(dim=1, keepdim=True)
        states = self.lstm(torch.asinh(30 * light_curve)[..., None])[0]
        return self.out((self.attention(states).softmax(dim=1) * states).sum(dim=1)).relu()
