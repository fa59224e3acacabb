"""What every backend provides."""

from pathlib import Path
from typing import Protocol

import numpy as np

from ood_edge.runtime.bundle.manifest import Target


class Session(Protocol):
    """One loaded graph, with one input of fixed shape."""

    build_id: str
    """Tells apart two builds of one graph that may give different answers; else empty."""

    def run(self, array: np.ndarray) -> dict[str, np.ndarray]:
        """Return every output by name, in arrays that the caller owns. Safe from many threads.

        Raises:
            BackendError: if the graph could not be computed.
        """

    def close(self) -> None:
        """Release everything. Closing twice is harmless."""


class Backend(Protocol):
    name: str
    target: Target
    """Which of the bundle's graphs it prefers."""
    details: str
    """The library versions and hardware that its answers depend on."""

    def load(self, path: Path, sha256: str) -> Session:
        """Load the ONNX file at `path`, whose checksum is `sha256`.

        Raises:
            BackendError: if this backend cannot run it.
        """
