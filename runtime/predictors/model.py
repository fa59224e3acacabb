"""A bundle's predictor, loaded on a backend."""

from collections.abc import Collection
from dataclasses import replace

from ood_edge.runtime.backends import Backend, Session, open_backend
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph, ProbeOutputs
from ood_edge.runtime.bundle.probes import run_probes
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.finds import Finds
from ood_edge.runtime.media.images import DecodedImage, Original
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.base import Predictor
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.predictors.pair import Pair
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.storage import short_hash


class Model:
    """A bundle's graphs, loaded and ready to predict.

    Args:
        scores: given these, it may leave out the graphs that only other scores need.
        warm_up: whether to run each graph once, and check its classes.
    """

    def __init__(
        self,
        bundle: Bundle,
        graph: Graph,
        backend: Backend,
        scores: Collection[str] | None = None,
        warm_up: bool = True,
    ) -> None:
        self.bundle, self.graph, self.backend, self.card = bundle, graph, backend, bundle.model
        self.sessions: list[Session] = []
        self._classifier: Model | None = None
        try:
            self.predictor = self._load(scores, warm_up)
        except BaseException:
            self.close()
            raise

    def _load(self, scores: Collection[str] | None, warm_up: bool) -> Predictor:
        bundle, kind = self.bundle, predictor_type(self.card.kind)
        files = kind.graph_files(self.graph, scores)
        # A GPU takes them in turn, since building one engine can take most of its memory.
        on_cpu = self.backend.target == "cpu"
        for session in ordered_map(self._open, files) if on_cpu else map(self._open, files):
            self.sessions.append(session)
        arrays = {name: bundle.array(name) for name in kind.array_files}
        predictor = kind(self.card, self.sessions, arrays)
        if warm_up and (width := predictor.warm_up()) != len(self.card.classes):
            raise OodEdgeError(
                f"{bundle.path} names {len(self.card.classes)} classes, but {self.graph.file} "
                f"gives {width}. Export it again."
            )
        if bundle.classifier is None:
            return predictor
        graph = bundle.classifier_graph(self.graph)
        self._classifier = Model(bundle.classifier, graph, self.backend, scores, warm_up)
        return Pair(self.card, self.sessions, self._classifier.predictor, graph)

    def _open(self, file: str) -> Session:
        is_accelerated = file in self.bundle.accelerated_files(self.graph)
        backend = self.backend if is_accelerated else open_backend("cpu")
        return backend.load(self.bundle.path / file, self.bundle.manifest.checksums[file])

    def predict(
        self,
        image: DecodedImage,
        original: Original,
        policy: Policy,
        faint: float | None = None,
        hashes: tuple[int, int] | None = None,
        finds: Finds | None = None,
    ) -> Prediction:
        """With the `hashes` of a labelled image, it is scored as a new one: see `without`."""
        predictor = self.predictor.without(hashes) if hashes else self.predictor
        if finds is not None:
            predictor = predictor.with_finds(finds)
        prediction = predictor.predict(image.pixels, original, policy, faint)
        return replace(prediction, damaged=image.damaged, region=image.region)

    def parts(self, policy: Policy) -> list[tuple["Model", str]]:
        """For each of `Bundle.parts`, its model and its deciding score. Each is probed apart."""
        if self._classifier is None:
            return [(self, policy.score)]
        return [(self, policy.score), (self._classifier, str(policy.classifier_score))]

    def probes(self) -> ProbeOutputs:
        return run_probes(self.predictor.probe, self.card.preprocessing.size_wh)

    @property
    def fingerprint(self) -> str:
        """Equal fingerprints give equal answers."""
        builds = [session.build_id for session in self.sessions if session.build_id]
        return short_hash([self.backend.name, self.backend.details, builds])

    def close(self) -> None:
        for session in self.sessions:
            session.close()
        if self._classifier:
            self._classifier.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
