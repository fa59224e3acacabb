"""The training options that classifiers and detectors share."""

from dataclasses import dataclass

from ood_edge.runtime.errors import OodEdgeError, require_choice


def require_range(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise OodEdgeError(f"--{option} is {value}. Give a value from {low} to {high}.")


@dataclass(frozen=True, kw_only=True)
class Options:
    backbone: str | None = None
    """A timm name, or a local weights file or model folder."""
    weights: str | None = None
    """A local weights file for the architecture that `backbone` names."""
    preset: str = "default"
    """`paper` follows the paper that the model comes from."""
    epochs: int | None = None
    image_size: int | None = None
    bit_depth: int | None = None
    """Bits in use in 16-bit grey files; by default, what the training images need."""
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, ("default", "paper"))
        require_choice("device", self.device, ("auto", "cpu", "cuda"))
        require_range("epochs", self.epochs, 1, 10_000)
        require_range("bit-depth", self.bit_depth, 8, 16)
        require_range("seed", self.seed, 0, 2**31)

    @property
    def is_paper(self) -> bool:
        return self.preset == "paper"
