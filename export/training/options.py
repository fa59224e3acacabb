"""The training options that every kind of model has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ood_edge.runtime.errors import OodEdgeError, require_choice, require_range
from ood_edge.runtime.media.regions import Region, area, overlap, region_text

MAX_REGIONS = 100
_REGION_EXAMPLES = {
    "ignore-region": "0,0.95,1,1 is a bar along the bottom",
    "roi": "0.25,0,0.75,1 is the middle half",
}


def parse_region(text: str, option: str = "ignore-region") -> Region:
    try:
        left, top, right, bottom = map(float, text.split(","))
    except ValueError as error:
        raise _bad_region(option, text) from error
    return left, top, right, bottom


def _require_region(option: str, region: Region, whole_allowed: bool) -> None:
    left, top, right, bottom = region
    inside = 0 <= left < right <= 1 and 0 <= top < bottom <= 1
    if not inside or (area(region) == 1 and not whole_allowed):
        raise _bad_region(option, region_text(region))


def _bad_region(option: str, text: str) -> OodEdgeError:
    return OodEdgeError(
        f"--{option} is {text}. Give a part of the frame as LEFT,TOP,RIGHT,BOTTOM, in shares "
        f"from 0 to 1: {_REGION_EXAMPLES[option]}."
    )


@dataclass(frozen=True, kw_only=True)
class Options(ABC):
    BACKBONES: ClassVar[dict[str, str]]
    """The default, by preset."""

    backbone: str | None = None
    """A timm name, or a local weights file or model folder."""
    weights: str | None = None
    """A local weights file for the architecture that `backbone` names."""
    preset: str = "default"
    """`paper` follows the paper that the model comes from."""
    epochs: int | None = None
    image_size: int | None = None
    bit_depth: int | None = None
    """Bits in use in 16-bit files; by default, what the training images need."""
    ignore_regions: tuple[Region, ...] = ()
    """Parts of the frame to paint grey, in training and in every later use."""
    roi: Region | None = None
    """The part of the frame to crop to, in training and in every later use."""
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, ("default", "paper"))
        require_choice("device", self.device, ("auto", "cpu", "cuda"))
        require_range("epochs", self.epochs, 1, 10_000)
        require_range("bit-depth", self.bit_depth, 8, 16)
        require_range("seed", self.seed, 0, 2**31)
        require_range("ignore-region's count", len(self.ignore_regions), 0, MAX_REGIONS)
        if self.roi is not None:
            _require_region("roi", self.roi, whole_allowed=True)
        for region in self.ignore_regions:
            _require_region("ignore-region", region, whole_allowed=False)
            if self.roi and overlap(region, self.roi) == tuple(self.roi):
                raise OodEdgeError(
                    "An --ignore-region covers all of --roi, so the model would see plain grey. "
                    "Both are in shares of the whole frame."
                )

    @property
    def is_paper(self) -> bool:
        return self.preset == "paper"

    @property
    def backbone_name(self) -> str:
        return self.backbone or self.BACKBONES[self.preset]

    @property
    def more_files(self) -> list[Path]:
        """Besides the weights: those whose contents decide what is trained."""
        return []

    @abstractmethod
    def score_names(self, classes: list[str]) -> list[str]:
        """Every score that the trained model will have."""

    @abstractmethod
    def unusable_scores(self, class_count: int) -> dict[str, str]:
        """Scores that must not decide for this model, each with the reason."""

    @abstractmethod
    def paper_score(self, class_count: int) -> str:
        """The one that decides under `--preset paper`."""
