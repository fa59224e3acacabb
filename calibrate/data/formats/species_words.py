"""The words that surveys use. They tell a column or folder of species from one of anything else."""

import re

from ood_edge.calibrate.data.formats.mentions import UNIDENTIFIED
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.results.categories import EMPTY

# It needs no more than a few hits in any survey, so it has only common kinds of animal.
_ANIMAL_WORDS = """
    agouti antelope armadillo baboon badger bear beaver bird bison boar bobcat buffalo caribou cat
    cattle cheetah chipmunk civet coati cougar cow coyote crow deer dingo dog duck duiker elephant
    elk fox gazelle giraffe goat goose hare hedgehog horse hyena impala jackal jaguar kangaroo
    leopard lion lizard lynx macaque marten mongoose monkey moose mouse muntjac ocelot opossum otter
    paca peccary pheasant pig porcupine possum puma rabbit raccoon rat rodent sheep skunk squirrel
    tapir tiger turkey wallaby warthog weasel wildebeest wolf wombat zebra
    aves bos canis capreolus cervus felis lepus martes meles odocoileus panthera procyon sciurus sus
    ursus vulpes
"""
_ANIMALS = frozenset(_ANIMAL_WORDS.split())
_NOTHING = re.compile(r"none|nothing|no animals?|false trigger|misfire|ghost")
_UNSURE = re.compile(r"unknown|unid|unidentifi(ed|able)|no id|unsure|uncertain|needs review")
_UNSORTED = re.compile(r"unsorted|unclassified|unlabell?ed|untagged|to ?do|to ?sort")


def words_of(name: str) -> list[str]:
    """`RedDeer2` is `red` and `deer`."""
    return re.findall(r"[^\W\d_]+", label_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def names_an_animal(name: str) -> bool:
    words = words_of(name)
    return not _ANIMALS.isdisjoint([*words, *(word.removesuffix("s") for word in words)])


def survey_label(name: str) -> str:
    """`name`, unless it is one of the usual ways to say that there is no species to name."""
    words = " ".join(words_of(name))
    if _NOTHING.fullmatch(words):
        return EMPTY
    if _UNSURE.fullmatch(words):
        return UNIDENTIFIED
    return "" if _UNSORTED.fullmatch(words) else name.strip()
