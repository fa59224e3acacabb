"""The two ways of seeing good parts, fitted to the shape and the number of their images."""

import math

import msgspec

from ood_edge.export.training.pretrained import Architecture

SIZE_PX = 448
TEXTURE_STRIDE_PX = 8
_STRUCTURE_STRIDE_PX = 28
_LEAST_CELLS = 2

Grid = tuple[int, int]
"""Rows and columns of patches."""


class Sight(msgspec.Struct, frozen=True):
    backbone: Architecture
    grid: Grid
    components: int
    outline_rows: int
    detail_rows: int
    close_looks: int
    approved_rows: int
    strangest: int
    """A frame's score is the mean distance of this many patches."""

    @property
    def patches(self) -> int:
        return math.prod(self.grid)

    @property
    def width(self) -> int:
        """Of a patch's row: see `Projection`."""
        return self.components + 1


class Sights(msgspec.Struct, frozen=True):
    texture: Sight
    structure: Sight

    @property
    def size_wh(self) -> tuple[int, int]:
        rows, columns = self.texture.grid
        return columns * TEXTURE_STRIDE_PX, rows * TEXTURE_STRIDE_PX


def fit_grids(view_wh: tuple[int, int], size_px: int) -> tuple[Grid, Grid]:
    """For texture and for structure: the frame's shape, with the area of a square of `size_px`."""
    stretch = math.sqrt(view_wh[0] / view_wh[1])

    def grid(stride_px: int) -> Grid:
        side = size_px / stride_px
        short = max(_LEAST_CELLS, round(side / max(stretch, 1 / stretch)))
        long = max(short, round(side * side / short))
        return (short, long) if stretch > 1 else (long, short)

    return grid(TEXTURE_STRIDE_PX), grid(_STRUCTURE_STRIDE_PX)


def texture_sight(backbone: Architecture, grid: Grid, channels: int, images: int) -> Sight:
    patches = math.prod(grid)
    return Sight(
        backbone,
        grid,
        components=min(127, channels),
        outline_rows=min(512, patches),
        detail_rows=min(32_768, patches * images),
        close_looks=min(256, patches),
        approved_rows=2048,
        strangest=max(1, round(0.004 * patches)),
    )


def structure_sight(backbone: Architecture, grid: Grid, channels: int, images: int) -> Sight:
    patches = math.prod(grid)
    return Sight(
        backbone,
        grid,
        components=min(255, channels),
        outline_rows=min(512, 2 * patches),
        detail_rows=min(12_288, patches * images),
        close_looks=min(64, patches),
        approved_rows=1024,
        strangest=max(1, round(0.01 * patches)),
    )
