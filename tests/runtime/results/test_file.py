import json
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime import OodEdgeError, Result, read_results
from ood_edge.runtime.results import hash_index
from ood_edge.runtime.results.file import ResultsFile


def result(number, status="accept"):
    return Result(
        id=str(number),
        source=f"사슴{number}.jpg",
        root=".",
        status=status,
        threshold=1.0,
        processed_at="",
        bundle_id="b",
        calibration_id="c",
        backend="cpu",
        graph="g",
    )


@contextmanager
def resumed(path, **options):
    """The writer, and the ids that it found."""
    with ResultsFile(path, **options) as file:
        yield file, [row.id for _, row in file.resume()]


LINES = [result(number).to_json() for number in range(12)]
WHOLE = b"".join(LINES)


@given(st.integers(0, len(WHOLE)), st.integers(0, 50), st.sampled_from([b"", b"\n"]))
def test_a_file_cut_anywhere_resumes_to_the_same_rows(tmp_path_factory, cut, zeros, ending):
    path = tmp_path_factory.mktemp("results") / "out.jsonl"
    path.write_bytes(WHOLE[:cut] + bytes(zeros) + (ending if zeros else b""))
    with resumed(path) as (file, found):
        for number in range(len(found), len(LINES)):
            file.append(result(number))
    assert path.read_bytes() == WHOLE


@given(
    st.integers(0, len(WHOLE) - 1) | st.sampled_from([0, len(LINES[0]), 4 * len(LINES[0]) - 512]),
    st.sampled_from([512, 4096]),
    st.sampled_from([b"\0", b"\xff", b"x\n"]),
)
def test_a_bad_sector_costs_only_the_rows_in_it(tmp_path_factory, start, length, filler):
    path = tmp_path_factory.mktemp("results") / "out.jsonl"
    end = min(start + length, len(WHOLE))
    damaged = WHOLE[:start] + (filler * length)[: end - start] + WHOLE[end:]
    path.write_bytes(damaged)
    ends = np.cumsum([len(line) for line in LINES])
    lost = {
        str(n) for n, line in enumerate(LINES) if start < ends[n] and ends[n] - len(line) <= end
    }
    readable = [row.id for row in read_results(path)]
    assert set(map(str, range(12))) - lost <= set(readable)
    assert path.read_bytes() == damaged
    with resumed(path) as (file, found):
        file.append(result("new"))
    assert found == readable
    assert [json.loads(line)["id"] for line in path.read_bytes().splitlines()] == [*found, "new"]
    assert filler[:1] in path.with_name("out.jsonl.damaged").read_bytes()


def test_erased_bytes_are_damage_even_in_a_field_that_resuming_skips(tmp_path):
    path, start = tmp_path / "out.jsonl", WHOLE.index(b'"processed_at": "') + 17
    path.write_bytes(WHOLE[:start] + b"\xff" + WHOLE[start:])
    with resumed(path) as (_, found):
        assert found == [str(number) for number in range(1, 12)]


def test_damage_is_reported_until_it_is_set_aside(tmp_path, caplog):
    path = tmp_path / "out.jsonl"
    path.write_bytes(WHOLE[:1000] + bytes(4096) + WHOLE[5096:])
    list(read_results(path))
    assert "out.jsonl is damaged" in caplog.text
    with resumed(path):
        assert "out.jsonl.damaged" in caplog.text
    caplog.clear()
    list(read_results(path))
    assert not caplog.text


@pytest.mark.parametrize(
    "content",
    [b"file,label\n", b"notes", b'{"a": 1}', b"[1]\n", b"\xff\xd8", b"\0\0\0 ftypisom\0\0\2\0"],
    ids=repr,
)
def test_any_other_file_is_refused_and_left_alone(tmp_path, content):
    (tmp_path / "out").write_bytes(content)
    with pytest.raises(OodEdgeError, match="not an ood-edge result"), resumed(tmp_path / "out"):
        pass
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def test_a_second_writer_is_refused(tmp_path):
    with ResultsFile(tmp_path / "out"), pytest.raises(OodEdgeError, match="Another"):
        ResultsFile(tmp_path / "out")


def test_a_file_name_that_is_not_utf_8_resumes_and_reads_back(tmp_path):
    odd = msgspec.structs.replace(result(0), source="\udcff/1.jpg", camera="\udcff")
    (tmp_path / "out").write_bytes(odd.to_json())
    with resumed(tmp_path / "out") as (_, found):
        assert found == ["0"]
    assert list(read_results(tmp_path / "out")) == [odd]


def test_readers_follow_rotation_even_while_it_happens(tmp_path):
    path, size = tmp_path / "out.jsonl", 3 * len(LINES[0])
    with resumed(path, rotate_bytes=size) as (file, _):
        positions = [file.append(result(number)) for number in range(5)]
        reading = read_results(path)
        positions += [file.append(result(number)) for number in range(5, 10)]
        assert [row.id for row in reading] == list("01234")
        assert [file.reader.row_at(position).id for position in positions] == list("0123456789")
        with pytest.raises(OodEdgeError, match="Another"):
            ResultsFile(path)
    assert [len(file.read_bytes().splitlines()) for file in sorted(tmp_path.iterdir())] == [
        1,
        3,
        3,
        3,
    ]
    (tmp_path / "out.part000000.jsonl").unlink()
    path.rename(tmp_path / "out.part000003.jsonl")  # As a kill in the midst of rotating leaves it.
    assert [row.id for row in read_results(path)] == list("3456789")
    with resumed(path) as (_, found):
        assert found == list("3456789")


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(0, 40))
def test_an_index_keeps_each_keys_values_in_order(keys, settled):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hash_index, "_MERGE_AT", 4)
        first = np.array(keys[:settled], np.int64)
        index = hash_index.HashIndex(first, np.arange(len(first)))
        for value, key in list(enumerate(keys))[settled:]:
            index.add(key, value)
    for key in range(10):
        values = [value for value, other in enumerate(keys) if other == key]
        assert (index.all(key).tolist(), index.last(key)) == (values, max(values, default=None))
