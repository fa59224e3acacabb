"""The manual's commands and Python examples work, on tiny stand-ins for the reader's files."""

import shutil

import pytest

from ood_edge.runtime import Bundle
from tests.manual.examples import Example, commands_in, examples_in, manual_examples
from tests.manual.parsing import check, check_mention
from tests.manual.reader import STARTS, TRAINS, Reader, runnable

EXAMPLES = manual_examples()


def of_kind(kind):
    return [pytest.param(e, id=e.place) for e in EXAMPLES if e.kind == kind]


def to_follow():
    """Each different example that has something to run."""
    different = {example.text: example for example in EXAMPLES if example.kind != "mention"}
    for example in different.values():
        if example.kind != "shell" or runnable(example.text):
            marks = [pytest.mark.slow] if TRAINS.search(example.text) else []
            yield pytest.param(example, id=example.place, marks=marks)


@pytest.fixture
def follow(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def follow_example(example):
        if TRAINS.search(example.text):
            request.getfixturevalue("tiny_training")
        if STARTS.search(example.text):
            request.getfixturevalue("tiny_starter")
        with Reader(example, request.getfixturevalue) as reader:
            reader.follow()

    return follow_example


@pytest.fixture
def tiny_training(tiny_options, detector_options, good_parts_options, monkeypatch):
    """Whatever an example asks for, it trains a tiny backbone, briefly."""

    def impose(tiny, names, **more):
        public = type(tiny).__base__
        original = public.__init__
        imposed = {name: getattr(tiny, name) for name in names} | more
        monkeypatch.setattr(
            public, "__init__", lambda self, **asked: original(self, **asked | imposed)
        )

    shared = ("backbone", "weights", "epochs", "image_size", "device")
    impose(tiny_options, (*shared, "cae_epochs"), conv_backbone=good_parts_options.conv_backbone)
    monkeypatch.setattr("ood_edge.export.good_parts.kind.SIZE_PX", good_parts_options.image_size)
    impose(detector_options, shared)


@pytest.fixture
def tiny_starter(starter_bundle, monkeypatch):
    """`test_starter.py` makes this one. To make it again for each example would be slow."""

    def copy(output, options=None, *, target=None):
        return Bundle.open(shutil.copytree(starter_bundle, output))

    monkeypatch.setattr("ood_edge.export.starter", copy)


@pytest.mark.parametrize("example", of_kind("shell"))
def test_each_command_is_valid(example):
    for words in commands_in(example.text):
        check(words)


@pytest.mark.parametrize("example", of_kind("mention"))
def test_each_command_in_a_sentence_exists(example):
    check_mention(example.text)


@pytest.mark.parametrize("example", list(to_follow()))
def test_each_example_works(example, follow):
    follow(example)


def test_commands_are_told_from_output_and_data():
    page = (
        "1. Score with `ood-edge run`:\n\n"
        "       ood-edge run bundle card \\\n           -o a.jsonl  # quick\n\n"
        "```console\n$ ood-edge inspect bundle | head\nclasses deer, fox\n```\n\n"
        "    file,label\n    a.jpg,deer\n\n"
        "```text\nood-edge wrote 3 rows\n```\n"
    )
    mention, indented, console = examples_in(page, "page.md")
    assert mention == Example("page.md:1", "mention", "ood-edge run")
    assert commands_in(indented.text) == [["ood-edge", "run", "bundle", "card", "-o", "a.jsonl"]]
    assert commands_in(console.text) == [["ood-edge", "inspect", "bundle"], ["head"]]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("docker run ood-edge", "Add its program"),
        ("ood-edge score bundle card", "no command of ood-edge"),
        ("ood-edge run bundle card --fast", "No such option"),
        ("pip install '.[everything]'", "everything"),
        ("python -m benchmarks.speed --fast", "has no --fast"),
    ],
)
def test_a_wrong_command_is_noticed(command, complaint):
    with pytest.raises((Exception, pytest.fail.Exception), match=complaint):
        check(commands_in(command)[0])


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("ood-edge inspect my-model", "Add a stand-in"),
        ("ood-edge inspect ftp://127.0.0.1/bundle", "Give it a server on loopback"),
    ],
)
def test_a_command_that_cannot_be_placed_says_what_to_add(command, complaint, follow):
    with pytest.raises(pytest.fail.Exception, match=complaint):
        follow(Example("page.md:1", "shell", command))
