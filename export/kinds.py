"""The kinds of model. A new one is a folder with a `Kind` in it, and an entry here."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

from ood_edge.calibrate.data.samples import Data
from ood_edge.export.animals.kind import AnimalKind
from ood_edge.export.animals.options import AnimalOptions, is_finders_backbone
from ood_edge.export.animals.trial import crops_help
from ood_edge.export.classifier.kind import ClassifierKind
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.detector.kind import DetectorKind
from ood_edge.export.good_parts.kind import GoodPartsKind
from ood_edge.export.good_parts.options import GoodPartsOptions
from ood_edge.export.protocol import Kind
from ood_edge.export.training.images import Dataset
from ood_edge.export.training.options import Options
from ood_edge.runtime.errors import OodEdgeError, require_choice

OtherOptions = TypeVar("OtherOptions", bound=Options)

KINDS: tuple[Kind, ...] = (AnimalKind(), ClassifierKind(), DetectorKind(), GoodPartsKind())


def kind_named(name: str) -> Kind:
    by_name = {kind.name: kind for kind in KINDS}
    require_choice("kind", name, tuple(by_name))
    return by_name[name]


def kind_of(options: Options) -> Kind:
    return next(kind for kind in KINDS if isinstance(options, kind.options_type))


def kind_for(data: Data, given: Mapping[str, Any]) -> Kind:
    """The first that suits the labels and the options that the user has `given`."""
    return next(kind for kind in KINDS if kind.suits(data, given))


def settle_options(options: Options, dataset: Dataset, score: str | None = None) -> Options:
    """A classifier of whole frames may become another kind, once the data is read.

    With one class it is a model of good parts. It is one of animals if their boxes are given, or
    if nothing was asked that only a classifier has, such as its `score`, and crops prove to help.
    """
    has_finds = any(image.sample.finds is not None for image in dataset.images)
    if isinstance(options, ClassifierOptions) and len(dataset.classes) > 1:
        if not options.asks_for_whole_frames(dataset.classes):
            animals = _as(AnimalOptions, options)
            has_score = score is None or score in animals.score_names(dataset.classes)
            is_default = not options.image_size and is_finders_backbone(animals.crop_source)
            if has_finds or (has_score and is_default and crops_help(dataset, animals)):
                return animals
    elif isinstance(options, ClassifierOptions) and not options.crops and not has_finds:
        options.recipe_for(1)  # Refuses what only several classes allow.
        options.good_classes_among(dataset.classes)  # And a name that is not the class's.
        return _as(GoodPartsOptions, options)
    if has_finds and not isinstance(options, AnimalOptions):
        raise OodEdgeError(
            "--boxes is for a model of animals, and these labels or options ask for another kind. "
            "It needs two or more classes, one label a frame, and no option that tunes a backbone."
        )
    return options


def _as(other: type[OtherOptions], options: Options) -> OtherOptions:
    shared = {field.name for field in fields(other)} & vars(options).keys()
    return other(**{name: getattr(options, name) for name in shared})
