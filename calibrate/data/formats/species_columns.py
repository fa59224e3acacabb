"""Which columns of a table that somebody designed for themselves say what a photo shows."""

import re
from dataclasses import dataclass
from pathlib import Path

from ood_edge.calibrate.data.formats.species_words import names_an_animal, survey_label, words_of
from ood_edge.calibrate.data.formats.table import column_key, is_yes
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import EMPTY, PERSON, VEHICLE

Values = dict[str, set[str]]
"""Each column's distinct cells."""

# In order of preference. A number after one makes a column for a further species.
_TITLES = (
    "species",
    "speciesname",
    "commonname",
    "speciescommonname",
    "scientificname",
    "taxon",
    "label",
    "animal",
    "wildlife",
    "espèce",
    "espece",
    "especie",
    "tierart",
    "soort",
)
_TICKS = {"empty": EMPTY, "blank": EMPTY, "person": PERSON, "human": PERSON, "vehicle": VEHICLE}
_TICKED = re.compile(r"true|false|yes|no|\d[\d.,\s]*", re.IGNORECASE)
_OF_A_MODEL = {"ai", "model", "predicted", "prediction", "classification", "md", "speciesnet"}
_NO_SPECIES = {"comment", "comments", "note", "notes", "remarks", "site", "station", "location"} | {
    *("camera", "analyst", "observer", "tagger", "sex", "age", "behaviour", "behavior", "episode")
}
_SURE_BREAK = re.compile(r"[;|]|,(?! )")
"""Timelapse joins a multiple choice with bare commas."""
_ANY_BREAK = re.compile(r"[;|,&+/]| and ")


@dataclass(frozen=True)
class SpeciesColumns:
    texts: dict[str, dict[str, list[str]]]
    """By column, and then by cell, the labels."""
    ticks: dict[str, str]
    """Columns of flags or counts, each with the label that it stands for."""

    @property
    def names(self) -> list[str]:
        return [*self.texts, *self.ticks]

    def labels(self, row: dict[str, str]) -> list[str]:
        cells = [(meanings, row[name]) for name, meanings in self.texts.items() if row[name]]
        written = [label for meanings, cell in cells for label in meanings.get(cell, [cell])]
        ticked = [label for name, label in self.ticks.items() if is_yes(row[name])]
        if any(label_key(label) in ("human", "people") for label in written):
            ticked = [label for label in ticked if label != PERSON]
        return list(filter(None, written + ticked))


def find_species_columns(
    path: Path, values: Values, named: str | None, labelled: bool
) -> SpeciesColumns:
    """`named` is from `--labels-from`."""
    flags = [name for name, cells in values.items() if all(map(_TICKED.fullmatch, cells))]
    ticks = {name: _TICKS[column_key(name)] for name in flags if column_key(name) in _TICKS}
    chosen = _as_named(path, named, values) if named else _by_evidence(values, flags)
    if not chosen and labelled:
        filled = [name for name, cells in values.items() if cells]
        raise OodEdgeError(
            f"{path} is Timelapse's, and it is not clear which column holds the species. Name it "
            f"with --labels-from COLUMN. These are filled in: {', '.join(filled[:50]) or 'none'}."
        )
    # One column of numbers holds the codes of species, unless it is named after an animal.
    are_counts = len(chosen) > 1 or any(map(names_an_animal, chosen))
    counts = [name for name in chosen if name in flags and are_counts and not _title(name)]
    texts = {name: _meanings(values[name]) for name in chosen if name not in counts}
    columns = SpeciesColumns(texts, {name: name for name in counts} | ticks)
    if columns.names:
        log.info("%s: reading the species from `%s`.", path, "`, `".join(columns.names))
    return columns


def _as_named(path: Path, named: str, values: Values) -> list[str]:
    by_key = {column_key(name): name for name in values}
    names = [named] if column_key(named) in by_key else named.split(",")
    if missing := [name for name in names if column_key(name) not in by_key]:
        raise OodEdgeError(
            f"{path} has no column `{missing[0]}`, or has two. Choose --labels-from among: "
            f"{', '.join(list(values)[:50])}."
        )
    chosen = [by_key[column_key(name)] for name in names]
    return chosen + [n for n in values if n not in chosen and _is_further(n, chosen, values)]


def _by_evidence(values: Values, flags: list[str]) -> list[str]:
    """By their titles, or else by their cells. There are none if two would do equally well."""
    filled = [name for name in values if values[name] and _OF_A_MODEL.isdisjoint(words_of(name))]
    for title in _TITLES:
        titled = [name for name in filled if _title(name) == title]
        if any(name not in flags or title == "species" for name in titled):
            return titled
    texts = [n for n in filled if n not in flags and _NO_SPECIES.isdisjoint(words_of(n))]
    of_animals = [n for n in texts if 3 * sum(map(names_an_animal, values[n])) >= len(values[n])]
    titled = [name for name in texts if {"species", "spp", "sp"}.intersection(words_of(name))]
    counts = [name for name in filled if name in flags and names_an_animal(name)]
    if found := of_animals or titled:
        return found if all(_is_further(name, found[:1], values) for name in found) else []
    return counts


def _stem(name: str) -> str:
    return column_key(name).rstrip("0123456789")


def _title(name: str) -> str | None:
    return _stem(name) if _stem(name) in _TITLES else None


def _is_further(name: str, chosen: list[str], values: Values) -> bool:
    """As `Species2` is beside `Species` or `Species1`."""
    return bool(values[name]) and _stem(name) in map(_stem, chosen)


def _meanings(cells: set[str]) -> dict[str, list[str]]:
    """`Deer, Fox` is two species if each also stands alone, which `Deer, mule` would not."""
    alone = set(map(label_key, cells))
    meanings = {}
    for cell in cells:
        parts = _ANY_BREAK.split(cell)
        if not alone.issuperset(map(label_key, parts)):
            parts = _SURE_BREAK.split(cell)
        meanings[cell] = [survey_label(part) for part in parts]
    return meanings
