"""A bundle's folder, and the checks that it is whole."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from ood_edge.runtime.bundle.calibration import CALIBRATION_VERSION, Calibration, Policy
from ood_edge.runtime.bundle.manifest import (
    CALIBRATION,
    FORMAT_VERSION,
    MANIFEST,
    OWN_FINDER,
    PAIRS,
    PROBES,
    SEEN,
    Graph,
    Manifest,
    ModelCard,
    ProbeOutputs,
    Target,
)
from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.storage import StrPath, read_document, sha256_file

_COPY_AGAIN = "Copy the whole bundle folder again, or export it again."


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    classifier: "Bundle | None" = None
    """Makes this detector half of a pair, which has a calibration of its own."""
    camera: str | None = None
    """For calibrating: makes `calibration` give this camera's own, if it has one."""

    @classmethod
    def open(
        cls, path: StrPath, classifier: StrPath | None = None, *, camera: str | None = None
    ) -> "Bundle":
        """Read the manifest and verify every file that it lists."""
        folder = Path(path)
        if not (folder / MANIFEST).is_file():
            cause = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise OodEdgeError(
                f"{folder} is not a bundle: it {cause}. Give the whole folder that "
                "`ood-edge build` or `ood-edge export` wrote."
            )
        manifest = read_document(
            folder / MANIFEST, Manifest, version=FORMAT_VERSION, remedy=_COPY_AGAIN
        )
        second = None if classifier is None else cls.open(classifier)
        bundle = cls(folder, manifest, second, camera)
        if second and (bundle.model.kind, second.kind) != ("detector", "classifier"):
            raise OodEdgeError(
                f"{folder} is a {bundle.model.kind} and {classifier} is a {second.kind}. "
                "Give a detector, then --classifier CLASSIFIER."
            )
        needed = {PROBES, SEEN, *(f for g in manifest.graphs for f in g.files)}
        list(ordered_map(bundle._verify, sorted(needed | manifest.checksums.keys())))
        return bundle

    def _verify(self, name: str) -> None:
        file = self.path / name
        if Path(name).is_absolute() or ".." in Path(name).parts or not file.is_file():
            raise OodEdgeError(f"{self.path} is incomplete: {name} is missing. {_COPY_AGAIN}")
        if sha256_file(file) != self.manifest.checksums.get(name):
            raise OodEdgeError(
                f"{file} is damaged or was altered: its checksum does not match. {_COPY_AGAIN}"
            )

    @property
    def model(self) -> ModelCard:
        return self.manifest.model

    @property
    def kind(self) -> str:
        return "pair" if self.classifier else self.model.kind

    @property
    def classifier_id(self) -> str | None:
        return self.classifier.manifest.id if self.classifier else None

    @property
    def parts(self) -> list["Bundle"]:
        """This bundle and, for a pair, then its classifier."""
        return [self, self.classifier] if self.classifier else [self]

    def classifier_score(self) -> str | None:
        """The score by which a pair's classifier should doubt a box."""
        if self.classifier is None:
            return None
        # Pruning was checked for the default score only.
        is_pruned = any(graph.pruned for graph in self.classifier.manifest.graphs)
        if self.classifier.is_calibrated and not is_pruned:
            return self.classifier.calibration().policy.score
        return self.classifier.model.default_score

    def labels(self, policy: Policy) -> list[str]:
        """Every label that a result can have."""
        own = [name for name in self.model.classes if name not in policy.classify]
        if self.model.animals and (policy.boxes or self.model.animals.own_finder):
            return list(dict.fromkeys([*own, "person", "vehicle"]))
        if self.classifier is None:
            return own
        return list(dict.fromkeys(self.classifier.model.classes + own))

    @property
    def calibration_file(self) -> Path:
        if self.classifier is None:
            return self.path / CALIBRATION
        return self.path / PAIRS / f"{self.classifier.manifest.id}.json"

    @property
    def is_calibrated(self) -> bool:
        return self.calibration_file.exists()

    @property
    def calibrate_command(self) -> str:
        partner = f" --classifier {self.classifier.path}" if self.classifier else ""
        camera = "" if self.camera is None else f" --camera {shlex.quote(self.camera)}"
        return f"ood-edge calibrate {self.path} DATA{partner}{camera}"

    def require_trained(self, verb: str) -> None:
        if self.model.is_starter:
            raise OodEdgeError(
                f"{self.path} is a starter, which names no species, so there is nothing to {verb}. "
                "Label its results in `ood-edge review`, export them, and give that file to "
                "`ood-edge build`."
            )

    def calibration(self) -> Calibration:
        if self.camera is not None:
            general = replace(self, camera=None).calibration()
            own = general.cameras.get(self.camera, general)
            return msgspec.structs.replace(own, id=general.id, cameras={})
        remedy = f"Run `{self.calibrate_command}` with held-out known images."
        if self.model.is_starter:
            remedy = "Make it again with `ood-edge starter`."
        if not self.is_calibrated:
            together = f" together with {self.classifier.path}" if self.classifier else ""
            raise OodEdgeError(f"{self.path} is not calibrated{together}. {remedy}")
        file = self.calibration_file
        calibration = read_document(file, Calibration, version=CALIBRATION_VERSION, remedy=remedy)
        if calibration.bundle_id != self.manifest.id:
            raise OodEdgeError(f"{file} was made for another bundle. {remedy}")
        return calibration

    @property
    def float_graph(self) -> Graph | None:
        """The float32 graph, which any backend can run. A bundle for one target may have none."""
        graphs = self.manifest.graphs
        return next((g for g in graphs if (g.target, g.precision) == ("cpu", "fp32")), None)

    def suits(self, target: Target) -> bool:
        """A CPU can run any graph, and a GPU any but the CPU's INT8 one."""
        has_own = any(graph.target == target for graph in self.manifest.graphs)
        return target == "cpu" or has_own or self.float_graph is not None

    def graphs_for(self, target: Target) -> list[Graph]:
        """The graph that a backend for `target` prefers, then the float32 one if that differs."""
        if not self.suits(target):
            raise BackendError(
                f"{self.path} was exported for a CPU only. Use --backend cpu, or export it again "
                "with --target gpu."
            )
        graphs, fallback = self.manifest.graphs, self.float_graph
        preferred = next((g for g in graphs if g.target == target), fallback or graphs[0])
        is_whole = preferred.precision == "fp32" and not preferred.pruned
        return [preferred] if is_whole or fallback is None else [preferred, fallback]

    def accelerated_files(self, graph: Graph) -> list[str]:
        """Those that any backend can run. A user's finder with no fixed shapes stays on the CPU."""
        own = self.model.animals.own_finder if self.model.animals else None
        stays = own is not None and not own.has_fixed_shapes
        return [file for file in graph.files if not (stays and file == OWN_FINDER)]

    def idle_graphs(self, score: str) -> list[str]:
        """Those that may not run while `score` decides: pruning was checked for the default."""
        is_checked = score == self.model.default_score
        return [graph.file for graph in self.manifest.graphs if graph.pruned and not is_checked]

    def classifier_graph(self, graph: Graph) -> Graph:
        """The graph of the pair's classifier that runs behind this detector's `graph`."""
        assert self.classifier is not None
        is_fallback = graph != self.graphs_for(graph.target)[0]
        return self.classifier.graphs_for(graph.target)[-1 if is_fallback else 0]

    def exported_probes(self, graph: Graph) -> ProbeOutputs:
        """What `graph` gave for the probe images when it was exported."""
        data = (self.path / PROBES).read_bytes()
        return msgspec.json.decode(data, type=dict[str, ProbeOutputs])[graph.file]

    def array(self, name: str) -> np.ndarray:
        return np.load(self.path / name, allow_pickle=False)

    def seen_hashes(self) -> set[int]:
        """Short hashes of the training and validation images."""
        hashes = [part.array(SEEN) for part in self.parts]
        return set(np.concatenate(hashes).tolist())
