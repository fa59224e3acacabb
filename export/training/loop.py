"""The one training loop: seeded, mixed precision where it pays, and resumable at any step."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import log, track
from ood_edge.runtime.storage import atomic_path

SAVE_EVERY_S = 60.0


@dataclass(frozen=True)
class Schedule:
    seed: int
    examples: int
    batch_size: int
    steps: int
    factor: Callable[[int], float]
    """Step -> the share of the peak learning rates to use."""
    rate: float
    head_rate: float | None = None
    """For a new head, which has further to go than pretrained weights."""
    weight_decay: float = 0.0
    """Decoupled. At zero this is plain Adam."""
    clip: float | None = None
    """The largest norm of the gradient."""
    mixed_precision: bool = True


def warm_cosine(steps: int, rise: float = 0.3) -> Callable[[int], float]:
    """Rises for the share `rise` of the steps, then falls to nothing."""
    top = max(1.0, rise * steps)

    def factor(step: int) -> float:
        falling = (1 + math.cos(math.pi * max(0, step - top) / max(1, steps - top))) / 2
        return min((step + 1) / top, falling)

    return factor


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise OodEdgeError(
            "--device cuda: PyTorch sees no CUDA GPU. Check the driver, or use --device cpu."
        )
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def low_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device computes in natively, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    abilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if abilities.get("avx512_bf16") or abilities.get("amx_bf16") else None


def fit(
    module: nn.Module,
    load: Callable[[np.ndarray, int], Any],
    loss: Callable[[Any], Tensor],
    schedule: Schedule,
    state: Path,
    title: str,
) -> None:
    """Train the parameters of `module` that need gradients, from where `state` left off.

    Args:
        load: example numbers and the step -> a batch. It runs ahead, on other threads.
        loss: a batch -> its loss. Any randomness must come from torch, which is seeded by step.
        state: a file that always holds a recent step; a finished one is not trained again.
    """
    trained = _trainable(module)
    device = next(iter(trained.values())).device
    head_rate = schedule.head_rate or schedule.rate
    rates = {name: head_rate if _is_in_head(name) else schedule.rate for name in trained}
    by_rate = [
        {"params": [trained[name] for name in trained if rates[name] == rate], "peak": rate}
        for rate in sorted(set(rates.values()))
    ]
    optimizer = torch.optim.AdamW(by_rate, weight_decay=schedule.weight_decay, fused=True)
    dtype = low_precision(device) if schedule.mixed_precision else None
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)
    first = _restore(state, module, optimizer) if state.exists() else 0
    if 0 < first < schedule.steps:
        log.info("%s: resuming at step %d of %d.", title, first, schedule.steps)
    numbered = zip(_batches(schedule), count())
    batches = ordered_map(lambda pair: load(*pair), islice(numbered, first, schedule.steps))
    saved_at = time.monotonic()
    module.train()
    for step, batch in enumerate(track(batches, title, schedule.steps - first), first):
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        for settings in optimizer.param_groups:
            settings["lr"] = settings["peak"] * schedule.factor(step)
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            value = loss(batch)
        if not torch.isfinite(value):
            raise OodEdgeError(f"{title} diverged at step {step}. Try another --seed.")
        optimizer.zero_grad()
        scaler.scale(value).backward()
        if schedule.clip:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(trained.values(), schedule.clip)
        scaler.step(optimizer)
        scaler.update()
        if step + 1 == schedule.steps or time.monotonic() - saved_at >= SAVE_EVERY_S:
            _save(state, module, optimizer if step + 1 < schedule.steps else None, step + 1)
            saved_at = time.monotonic()
    module.eval()


def _is_in_head(parameter_name: str) -> bool:
    return f".{parameter_name}".endswith((".head.weight", ".head.bias"))


def _batches(schedule: Schedule) -> Iterator[np.ndarray]:
    for epoch in count():
        order = np.random.default_rng([schedule.seed, epoch]).permutation(schedule.examples)
        yield from np.array_split(order, math.ceil(schedule.examples / schedule.batch_size))


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: p for name, p in module.named_parameters() if p.requires_grad}


def _changing(module: nn.Module) -> dict[str, Tensor]:
    return _trainable(module) | dict(module.named_buffers())


def _save(
    path: Path, module: nn.Module, optimizer: torch.optim.Optimizer | None, step: int
) -> None:
    tensors = {"step": torch.tensor(step)}
    for name, tensor in _changing(module).items():
        tensors[name] = tensor.detach().contiguous()
        moments = optimizer.state.get(tensor, {}) if optimizer else {}
        tensors |= {f"{name}:{key}": value.contiguous() for key, value in moments.items()}
    with atomic_path(path) as staged:
        save_file(tensors, staged)


def _restore(path: Path, module: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    tensors, changing = load_file(path), _changing(module)
    step = int(tensors.pop("step"))
    for key, value in tensors.items():
        name, _, moment = key.partition(":")
        if moment:
            optimizer.state[changing[name]][moment] = value.to(changing[name].device, copy=True)
        else:
            changing[name].data.copy_(value)
    return step
