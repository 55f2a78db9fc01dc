"""The network of the paper's Figure 8: its modules, backbone, neck and three detection scales."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

POINT_COUNT = 9
STRIDES = (8, 16, 32)
INITIAL_PROBABILITY = 0.005


class Conv(nn.Module):
    """Convolution, batch normalisation and SiLU."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        padding = (kernel - stride + 1) // 2
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=False)
        self.norm: Any = nn.BatchNorm2d(out_channels, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.norm(self.conv(x)))

    def fuse_layers(self) -> None:
        """Fuse the batch normalisation into the convolution."""
        self.conv = fuse_conv_bn_eval(self.conv, self.norm)
        self.norm = nn.Identity()


class RepConv(Conv):
    """Parallel 3×3 and 1×1 convolutions, which are fused into one for inference."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3)
        self.narrow: Conv | None = Conv(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        if self.narrow is None:
            return super().forward(x)
        return functional.silu(self.norm(self.conv(x)) + self.narrow.norm(self.narrow.conv(x)))

    def fuse_layers(self) -> None:
        super().fuse_layers()
        if self.narrow:
            narrow = fuse_conv_bn_eval(self.narrow.conv, self.narrow.norm)
            self.conv.weight.data[..., 1:2, 1:2] += narrow.weight.data
            self.conv.bias.data += narrow.bias.data  # type: ignore[union-attr]
            self.narrow = None


class PointConv(Conv):
    """A 3×3 convolution whose nine sample points move by learned offsets (equations 1 and 2)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(POINT_COUNT * in_channels, out_channels)
        self.offsets = nn.Conv2d(in_channels, 2 * POINT_COUNT, 3, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)
        self.points = torch.empty(0)
        """The last pass's sample points [batch, row, column, point, xy], in cells."""

    def forward(self, x: Tensor) -> Tensor:
        batch, _, rows, columns = x.shape
        offsets = self.offsets(x).permute(0, 2, 3, 1).unflatten(-1, (POINT_COUNT, 2)).float()
        kernel = compute_cell_centres(3, 3, x.device).flatten(0, 1) - 1.5
        self.points = compute_cell_centres(rows, columns, x.device)[:, :, None] + kernel + offsets
        grid = self.points.flatten(1, 2) * (2 / offsets.new_tensor([columns, rows])) - 1
        sampled = functional.grid_sample(x.contiguous().float(), grid, align_corners=False)
        sampled = sampled.permute(0, 2, 1, 3).reshape(batch, rows, columns, -1)
        return super().forward(sampled.permute(0, 3, 1, 2))


class Elan(nn.Module):
    """A short branch, and a long one with intermediate outputs. With `points` it is ELAN-R."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        depth: int,
        points: bool = False,
    ) -> None:
        super().__init__()
        self.short = Conv(in_channels, hidden_channels)
        self.long = Conv(in_channels, hidden_channels)
        last = (
            PointConv(hidden_channels, hidden_channels)
            if points
            else Conv(hidden_channels, hidden_channels, 3)
        )
        convs = [*(Conv(hidden_channels, hidden_channels, 3) for _ in range(depth - 1)), last]
        halves = (convs[: depth // 2], convs[depth // 2 :])
        self.steps = nn.ModuleList(nn.Sequential(*half) for half in halves)
        self.merge = Conv(4 * hidden_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        features = [self.short(x), self.long(x)]
        for step in self.steps:
            features.append(step(features[-1]))
        return self.merge(torch.cat(features, 1))


class Downsample(nn.Module):
    """Downsampling by two: max pooling in parallel with a strided convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        half = out_channels // 2
        self.pooled = nn.Sequential(nn.MaxPool2d(2), Conv(in_channels, half))
        self.strided = nn.Sequential(Conv(in_channels, half), Conv(half, half, 3, 2))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.pooled(x), self.strided(x)], 1)


class Sppcspc(nn.Module):
    """Spatial pyramid pooling over 1, 5, 9 and 13 cells, in parallel with a bypass."""

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int) -> None:
        super().__init__()
        self.before = nn.Sequential(
            Conv(in_channels, hidden_channels),
            Conv(hidden_channels, hidden_channels, 3),
            Conv(hidden_channels, hidden_channels),
        )
        self.after = nn.Sequential(
            Conv(4 * hidden_channels, hidden_channels), Conv(hidden_channels, hidden_channels, 3)
        )
        self.bypass = Conv(in_channels, hidden_channels)
        self.merge = Conv(2 * hidden_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.before(x)]
        for _ in range(3):  # Two 5×5 pools equal one 9×9 pool, and are faster.
            pyramid.append(functional.max_pool2d(pyramid[-1], 5, 1, 2))
        return self.merge(torch.cat([self.after(torch.cat(pyramid, 1)), self.bypass(x)], 1))


def compute_cell_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """Return the centres [row, column, xy] of a `rows` × `columns` grid, in cells."""
    x, y = (torch.arange(count, device=device) + 0.5 for count in (columns, rows))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


@dataclass(frozen=True)
class Size:
    """The layer widths and depths of one network size."""

    stem: tuple[tuple[int, int, int], ...]
    """Channels, kernel and stride."""
    stages: tuple[tuple[int, int], ...]
    """Hidden and output channels of the backbone's ELANs. The last three feed the neck."""
    with_points: int
    """The number of final stages that are ELAN-R."""
    depth: int
    """3×3 convolutions in an ELAN."""
    neck: tuple[tuple[int, int], ...]
    """Hidden and output channels, by stride."""
    heads: tuple[int, ...]
    pyramid: int


SIZES = {
    "nano": Size(
        stem=((24, 6, 4), (64, 3, 2)),
        stages=((32, 96), (64, 160), (96, 256)),
        with_points=2,
        depth=2,
        neck=((32, 48), (48, 96), (64, 128)),
        heads=(48, 96, 128),
        pyramid=96,
    ),
    "paper": Size(
        stem=((32, 3, 1), (64, 3, 2), (64, 3, 1), (128, 3, 2)),
        stages=((64, 256), (128, 512), (256, 1024), (256, 1024)),
        with_points=4,
        depth=4,
        neck=((64, 128), (128, 256), (256, 512)),
        heads=(256, 512, 1024),
        pyramid=512,
    ),
}


@dataclass(frozen=True, eq=False)
class RawPredictions:
    """One prediction per cell of each scale. Lengths are pixels; boxes are x1, y1, x2, y2."""

    logits: Tensor
    """[batch, cell, class]"""
    boxes: Tensor
    centres: Tensor
    """[cell, xy]"""
    strides: Tensor
    pseudo_boxes: dict[int, Tensor]
    """The bounding boxes of the sample points (equation 3), for the cells of each stride that has them."""


class Network(nn.Module):
    """The detector of the given `size`. Without `points`, it has plain ELANs."""

    def __init__(self, size: Size, class_count: int, points: bool = True) -> None:
        super().__init__()
        widths = pairwise((3, *(channels for channels, _, _ in size.stem)))
        self.stem = nn.Sequential(
            *(Conv(*pair, *shape[1:]) for pair, shape in zip(widths, size.stem, strict=True))
        )
        self.stages = nn.ModuleList()
        in_channels = size.stem[-1][0]
        for index, (hidden, out_channels) in enumerate(size.stages):
            has_points = points and index >= len(size.stages) - size.with_points
            elan = Elan(in_channels, hidden, out_channels, size.depth, has_points)
            self.stages.append(
                nn.Sequential(Downsample(in_channels, in_channels), elan) if index else elan
            )
            in_channels = out_channels
        backbone_channels = [out for _, out in size.stages[-3:]]
        neck_channels = [out for _, out in size.neck]
        self.pyramid = Sppcspc(backbone_channels[2], size.pyramid, neck_channels[2])
        self.laterals = nn.ModuleList(Conv(backbone_channels[n], neck_channels[n]) for n in (0, 1))
        self.narrowings = nn.ModuleList(
            Conv(neck_channels[n + 1], neck_channels[n]) for n in (0, 1)
        )
        self.halvings = nn.ModuleList(
            Downsample(neck_channels[n], neck_channels[n + 1]) for n in (0, 1)
        )
        self.downward, self.upward = (
            nn.ModuleList(Elan(2 * out, hidden, out, size.depth) for hidden, out in part)
            for part in (size.neck[:2], size.neck[1:])
        )
        self.heads = nn.ModuleList(
            _build_head(*pair, class_count) for pair in zip(neck_channels, size.heads, strict=True)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> RawPredictions:
        """`images` are 8-bit RGB [batch, height, width, 3], with sides that are multiples of 32."""
        x = self.stem(images.permute(0, 3, 1, 2) / 64 - 1)
        maps = []
        for stage in self.stages:
            maps.append(x := stage(x))
        maps = [*maps[-3:-1], self.pyramid(x)]
        for n in (1, 0):
            coarse = functional.interpolate(self.narrowings[n](maps[n + 1]), scale_factor=2)
            maps[n] = self.downward[n](torch.cat([self.laterals[n](maps[n]), coarse], 1))
        for n in (0, 1):
            maps[n + 1] = self.upward[n](torch.cat([self.halvings[n](maps[n]), maps[n + 1]], 1))
        return self._decode_maps([head(x) for head, x in zip(self.heads, maps, strict=True)])

    def fuse_layers(self) -> Self:
        """Fuse each convolution with its normalisation and parallel branch, for inference."""
        for module in self.eval().modules():
            if isinstance(module, Conv):
                module.fuse_layers()
        return self.to(memory_format=torch.channels_last)

    def _decode_maps(self, maps: list[Tensor]) -> RawPredictions:
        raw = torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1).float()
        grids = [compute_cell_centres(*x.shape[2:], x.device).flatten(0, 1) for x in maps]  # type: ignore[call-arg]
        strides = torch.cat([g.new_full((len(g),), s) for g, s in zip(grids, STRIDES, strict=True)])
        centres = torch.cat(grids) * strides[:, None]
        # An edge may cross the cell's centre, so that a thin box between two centres is possible.
        extent = (2 * functional.softplus(raw[..., :4]) - 0.5) * strides[:, None]
        low = centres - extent[..., :2]
        high = centres + extent[..., 2:]
        boxes = torch.cat([torch.minimum(low, high), torch.maximum(low, high)], -1)
        pseudo_boxes = {
            stride: stride * torch.cat([m.points.amin(3), m.points.amax(3)], -1).flatten(1, 2)
            for stride, stage in zip(STRIDES, self.stages[-3:], strict=True)
            for m in stage.modules()
            if isinstance(m, PointConv) and self.training
        }
        return RawPredictions(raw[..., 4:], boxes, centres, strides, pseudo_boxes)


def _build_head(in_channels: int, hidden: int, class_count: int) -> nn.Module:
    last = nn.Conv2d(hidden, 4 + class_count, 1)
    with torch.no_grad():
        last.bias[:4] = 0.8  # type: ignore[index]
        last.bias[4:] = math.log(INITIAL_PROBABILITY)  # type: ignore[index]
    return nn.Sequential(RepConv(in_channels, hidden), last)
