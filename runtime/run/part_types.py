"""The bundles of a run: one, or one for each view of each part type.

    line/1-screw/          a bundle
    line/2-bracket/top/    a bundle for each view
    line/2-bracket/side/

The types and views are fixed at the start, so a folder that is being replaced cannot take a view
away. The bundle in each place is followed, and loaded again when its files change.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import MANIFEST
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.progress import log
from ood_edge.runtime.run.inspector import Inspector
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath

LOOK_EVERY_S = 1.0
MAX_NUMBER = 65_535

View = str | None
"""None is the only view of a part type that names none."""

_NUMBERED = re.compile(r"(?P<number>[0-9]{1,5})[-_ ](?P<word>.+)")


@dataclass(frozen=True)
class PartType:
    name: str | None
    """Its folder's, such as `2-bracket`. A lone bundle has none."""
    number: int
    inspectors: dict[View, Inspector]

    @property
    def spellings(self) -> set[str]:
        """With its number, and without."""
        numbered = _NUMBERED.fullmatch(self.name or "")
        return {numbered[0], numbered["word"]} if numbered else set()


class PartTypes(Sequence[PartType]):
    def __init__(self, bundles: StrPath | Scorer, options: RunOptions) -> None:
        self._options = options
        self._stamps: dict[Path, object] = {}
        self._unusable: set[Path] = set()
        self._closing = threading.Event()
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self.path = bundles.bundle.path if isinstance(bundles, Scorer) else Path(bundles)
        self.are_named = _holds_bundles(self.path)
        if isinstance(bundles, Scorer):
            self._types = [PartType(None, 1, {None: Inspector.around(bundles, options)})]
        elif self.are_named:
            self._types = sorted(map(self._open_type, _folders(self.path)), key=lambda t: t.number)
            self._require_distinct()
            self._require_rules_used()
        else:
            self._types = [PartType(None, 1, {None: self._open(self.path)})]

    def __len__(self) -> int:
        return len(self._types)

    def __getitem__(self, index: int) -> PartType:  # type: ignore[override]
        return self._types[index]

    @property
    def inspectors(self) -> list[Inspector]:
        return [one for part_type in self for one in part_type.inspectors.values()]

    @property
    def views(self) -> set[View]:
        return {view for part_type in self for view in part_type.inspectors}

    @property
    def choices(self) -> str:
        return ", ".join(part_type.name or "1" for part_type in self)

    def named(self, *names: str) -> PartType | None:
        """The type that one of `names` spells, or else the only type that there is."""
        found = [part_type for part_type in self if part_type.spellings.intersection(names)]
        found = found or self._types
        return found[0] if len(found) == 1 else None

    def numbered(self, number: int) -> PartType | None:
        """0 chooses none, which will do if there is no choice."""
        if number == 0:
            return self.named()
        return next((part_type for part_type in self if part_type.number == number), None)

    def _open_type(self, folder: Path) -> PartType:
        numbered = _NUMBERED.fullmatch(folder.name)
        if numbered is None or not 1 <= int(numbered["number"]) <= MAX_NUMBER:
            raise OodEdgeError(
                f"{self.path} is not a bundle, but holds some. Give one of them; or, to use them "
                f"as part types, start each name with a number from 1, as in 1-{folder.name}."
            )
        inspectors: dict[View, Inspector]
        if _holds_bundles(folder):
            inspectors = {view.name: self._open(view) for view in _folders(folder)}
        else:
            inspectors = {None: self._open(folder)}
        return PartType(folder.name, int(numbered["number"]), inspectors)

    def _open(self, path: Path) -> Inspector:
        self._stamps[path] = _stamp(path)
        bundle, options = Bundle.open(path, self._options.classifier), self._options
        if self.are_named:
            options = _applying_to(bundle, options)
        inspector = Inspector(bundle, options, self.are_named or options.is_station)
        if inspector.pass_rule is None and (self.are_named or options.is_triggered):
            raise OodEdgeError(
                f"No part could pass {path}. Add --pass-class with the good ones among "
                f"{', '.join(inspector.labels[:50])}; or, for a detector, --pass-empty."
            )
        return inspector

    def _require_distinct(self) -> None:
        taken: set[str | int] = set()
        for part_type in self:
            own: set[str | int] = {part_type.number, *part_type.spellings}
            if own & taken:
                raise OodEdgeError(
                    f"{self.path / str(part_type.name)} has the number or the name of another "
                    "part type. Rename it."
                )
            taken |= own

    def _require_rules_used(self) -> None:
        known = {label.casefold() for one in self.inspectors for label in one.labels}
        for name in self._options.pass_classes:
            if name.casefold() not in known:
                raise OodEdgeError(
                    f"--pass-class {name} is not a class of any bundle in {self.path}. Choose "
                    f"from: {', '.join(sorted(known)[:50])}."
                )

    def load(self, *, follow: bool) -> None:
        """Load every model, so that a changeover takes no time."""
        for part_type in self:
            if part_type.name:
                views = ", ".join(filter(None, part_type.inspectors))
                log.info("Part type %s%s:", part_type.name, f" ({views})" if views else "")
            for inspector in part_type.inspectors.values():
                _ = inspector.scorer
        if follow and self._stamps:
            self._follower.start()

    @property
    def has_unusable_update(self) -> bool:
        return bool(self._unusable)

    def _follow(self) -> None:
        latest = dict(self._stamps)
        while not self._closing.wait(LOOK_EVERY_S):
            for part_type, view, path in self._places():
                before, latest[path] = latest[path], _stamp(path)
                if self._stamps[path] != latest[path] == before:  # It has changed, and settled.
                    self._load_again(part_type, view, path)

    def _places(self) -> Iterator[tuple[PartType, View, Path]]:
        for part_type in self:
            for view, inspector in list(part_type.inspectors.items()):
                yield part_type, view, inspector.bundle.path

    def _load_again(self, part_type: PartType, view: View, path: Path) -> None:
        old = part_type.inspectors[view]
        try:
            new = self._open(path)
            _ = new.scorer
        except (OodEdgeError, OSError) as error:
            self._unusable.add(path)
            log.warning("%s has changed, but the model stays as it was. %s", path, error)
            return
        if new.calibration.id == old.calibration.id:
            new.cameras = old.cameras
        part_type.inspectors[view] = new
        self._unusable.discard(path)
        log.warning("%s has changed, and is in use with calibration %s.", path, new.calibration.id)

    def close(self) -> None:
        self._closing.set()
        if self._follower.is_alive():
            self._follower.join()
        for inspector in self.inspectors:
            inspector.close()


def _holds_bundles(folder: Path) -> bool:
    inside = (f"[!.]*/{MANIFEST}", f"[!.]*/[!.]*/{MANIFEST}")
    return not (folder / MANIFEST).exists() and any(any(folder.glob(one)) for one in inside)


def _folders(parent: Path) -> list[Path]:
    """A broken link counts, so that it is refused and not passed over."""
    return sorted(path for path in parent.glob("[!.]*") if not path.is_file())


def _applying_to(bundle: Bundle, options: RunOptions) -> RunOptions:
    """One pass rule is given for all the bundles, and each takes the share that is about it."""
    labels = {label.casefold() for label in bundle.labels(bundle.calibration().policy)}
    finds_boxes = predictor_type(bundle.kind).background_frames(bundle.model) is not None
    return replace(
        options,
        pass_classes=tuple(name for name in options.pass_classes if name.casefold() in labels),
        pass_empty=options.pass_empty and finds_boxes,
    )


def _stamp(bundle: Path) -> object:
    """It differs once any of the bundle's files has been written."""
    with suppress(OSError):
        files = [(path, path.stat()) for path in bundle.rglob("[!.]*") if path.is_file()]
        return {path: (status.st_size, status.st_ctime_ns) for path, status in files}
    return None
