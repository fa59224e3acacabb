"""Finding a pretrained timm model, by name or in local files."""

import difflib
import logging
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import timm
import torch
from torch import Tensor, nn

from ood_edge.runtime.errors import OodEdgeError

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".npz")


class Architecture(msgspec.Struct, frozen=True):
    """Enough to build the same network again with no download."""

    name: str
    arguments: dict[str, Any]
    mean: list[float]
    std: list[float]


class TakesPixels(nn.Module):
    """The base of a module that hands images to a pretrained network."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor(architecture.mean)[:, None, None])
        self.scale = nn.Buffer(1 / (255 * torch.tensor(architecture.std)[:, None, None]))

    def normalised(self, image: Tensor) -> Tensor:
        """`image` is [batch, 3, height, width], from 0 to 255."""
        return (image - self.mean) * self.scale


class _SavedConfig(msgspec.Struct):
    """The `config.json` that timm saves beside a model's weights."""

    architecture: str
    pretrained_cfg: dict[str, Any]
    model_args: dict[str, Any] = {}


@dataclass(frozen=True)
class Pretrained:
    name: str
    file: Path | None
    facts: dict[str, Any]
    """timm's `pretrained_cfg`: input size, mean, standard deviation and more."""
    arguments: dict[str, Any]
    option: str
    """That names it on the command line."""

    @classmethod
    def find(
        cls, backbone: str, weights: str | None, suggest: str, option: str = "backbone"
    ) -> "Pretrained":
        """`suggest` is a pattern for the names to offer after a misspelling."""
        name, file, saved = _resolve(backbone, weights)
        try:
            config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
        except RuntimeError:  # A known architecture with an unknown tag.
            config = None
        if config is None:
            close = difflib.get_close_matches(name, timm.list_pretrained(suggest))
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise OodEdgeError(
                f"--{option} {backbone} is neither a timm model nor a local file.{hint}"
            )
        facts = config.to_dict() | (saved.pretrained_cfg if saved else {})
        return cls(name, file, facts, saved.model_args if saved else {}, option)

    def architecture_fields(self, **more: Any) -> dict[str, Any]:
        return {
            "name": self.name.split(".")[0],
            "arguments": self.arguments | more,
            "mean": list(self.facts["mean"]),
            "std": list(self.facts["std"]),
        }

    def create(self, **more: Any) -> Any:
        name, file = self.name, self.file
        overlay = {"file": str(file), "custom_load": file.suffix == ".npz"} if file else None
        # It warns of the unused head whenever only a network's features are asked for.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
        try:
            with redirect_stderr(sys.__stderr__):  # The command line would escape the hub's bar.
                return timm.create_model(
                    name, pretrained=True, pretrained_cfg_overlay=overlay, **self.arguments | more
                )
        except Exception as error:  # The hub client, safetensors and torch each raise their own.
            cause = " ".join(str(error).split())[:300]
            if file:
                raise OodEdgeError(
                    f"{file} does not hold weights for {name} ({cause}). Check --{self.option}."
                ) from error
            raise OodEdgeError(
                f"Cannot download {name} ({cause}). Check the connection, or fetch its weights "
                f"elsewhere, as {name}.safetensors, and give that file as --{self.option}."
            ) from error


def _resolve(backbone: str, weights: str | None) -> tuple[str, Path | None, _SavedConfig | None]:
    """The timm name, the local weights if any, and the configuration saved beside them."""
    path = Path(backbone)
    if weights is None and not path.exists() and path.suffix not in _FILE_SUFFIXES:
        return backbone.removeprefix("hf-hub:").removeprefix("timm/"), None, None
    file = Path(weights or path)
    if not weights and path.is_dir():
        file = path / "model.safetensors"
    if not file.is_file():
        raise OodEdgeError(f"{file} does not exist. Check the path of the backbone's weights.")
    if weights:
        return backbone, file, None
    if "." in file.stem and timm.is_model(file.stem):
        return file.stem, file, None
    try:
        saved = msgspec.json.decode(file.with_name("config.json").read_bytes(), type=_SavedConfig)
    except (OSError, msgspec.DecodeError) as error:
        raise OodEdgeError(
            f"{file} does not say which model it is, and has no timm config.json beside it. Name "
            f"it TIMM_NAME{file.suffix}, or give `--backbone TIMM_NAME --weights {file}`."
        ) from error
    return saved.architecture, file, saved
