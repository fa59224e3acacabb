"""What every backend provides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from ood_edge.runtime.bundle.manifest import Target

Outputs = dict[str, np.ndarray]


class Session(Protocol):
    """One loaded graph, with one input of fixed shape."""

    build_id: str
    """Tells apart two builds of one graph that may give different answers; else empty."""

    def run(self, array: np.ndarray) -> Outputs:
        """Return every output by name, in arrays that the caller owns. Safe from many threads.

        Raises:
            BackendError: if the graph could not be computed.
        """

    def run_many(self, arrays: Sequence[np.ndarray]) -> list[Outputs]:
        """Exactly what `run` gives for each. A GPU computes them side by side."""
        return [self.run(array) for array in arrays]

    def close(self) -> None:
        """Release everything. Closing twice is harmless."""


class Backend(Protocol):
    name: str
    target: Target
    """Which of the bundle's graphs it prefers."""
    details: str
    """The library versions and hardware that its answers depend on."""
    slot_count: int
    """How many inputs a GPU takes at once, while their threads sleep. 0 for the CPU."""

    def load(self, path: Path, sha256: str) -> Session:
        """Load the ONNX file at `path`, whose checksum is `sha256`.

        Raises:
            BackendError: if this backend cannot run it.
        """

    def with_float32_attention(self) -> "Backend | None":
        """A slower way to run the same graphs, to try if this one's answers are wrong."""
