"""The kinds of model. A new one is a folder with a `Kind` in it, and an entry here."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ood_edge.calibrate.data.samples import Data
from ood_edge.export.classifier.kind import ClassifierKind
from ood_edge.export.classifier.options import ClassifierOptions
from ood_edge.export.detector.kind import DetectorKind
from ood_edge.export.good_parts.kind import GoodPartsKind
from ood_edge.export.good_parts.options import GoodPartsOptions
from ood_edge.export.protocol import Kind
from ood_edge.export.training.images import Dataset
from ood_edge.export.training.options import Options
from ood_edge.runtime.errors import require_choice

KINDS: tuple[Kind, ...] = (ClassifierKind(), DetectorKind(), GoodPartsKind())


def kind_named(name: str) -> Kind:
    by_name = {kind.name: kind for kind in KINDS}
    require_choice("kind", name, tuple(by_name))
    return by_name[name]


def kind_of(options: Options) -> Kind:
    return next(kind for kind in KINDS if isinstance(options, kind.options_type))


def kind_for(data: Data, given: Mapping[str, Any]) -> Kind:
    """The first that suits the labels and the options that the user has `given`."""
    return next(kind for kind in KINDS if kind.suits(data, given))


def settle_options(options: Options, dataset: Dataset) -> Options:
    """A classifier of whole frames becomes a model of good parts if the data has one class."""
    if not isinstance(options, ClassifierOptions) or options.crops or len(dataset.classes) > 1:
        return options
    options.recipe_for(1)  # Refuses what only several classes allow.
    options.good_classes_among(dataset.classes)  # And a name that is not the class's.
    shared = {field.name: getattr(options, field.name) for field in fields(GoodPartsOptions)}
    return GoodPartsOptions(**shared)
