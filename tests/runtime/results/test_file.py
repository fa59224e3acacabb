import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.runtime import OodEdgeError, Result, ResultsFile, read_results
from ood_edge.runtime.results.id_set import IdSet


def result(number, status="accept", calibration="c"):
    return Result(
        id=str(number),
        source="사슴.jpg",
        root=".",
        status=status,
        threshold=1.0,
        processed_at="",
        bundle_id="b",
        calibration_id=calibration,
        backend="cpu",
        graph="g",
    )


WHOLE = b"".join(result(number).to_json() for number in range(3))


@given(st.integers(0, len(WHOLE)), st.integers(0, 50))
def test_a_file_cut_anywhere_resumes_to_the_same_rows(tmp_path_factory, cut, zeros):
    path = tmp_path_factory.mktemp("results") / "out.jsonl"
    path.write_bytes(WHOLE[:cut] + bytes(zeros if cut else 0))
    with ResultsFile(path, "b", "c") as file:
        for number in range(3):
            if str(number) not in file.scored:
                file.append(result(number))
    assert path.read_bytes() == WHOLE


@pytest.mark.parametrize(
    "content",
    [
        b"file,label\n",
        b"notes",
        b'{"a": 1}',
        b"[1]\n",
        b"\xff\xd8",
        bytes(9),
        WHOLE + b"x\n" + WHOLE,
    ],
    ids=lambda content: repr(content[:12]),
)
def test_any_other_file_is_refused_and_left_alone(tmp_path, content):
    (tmp_path / "out").write_bytes(content)
    with pytest.raises(OodEdgeError, match="not an ood-edge result"):
        ResultsFile(tmp_path / "out", "b", "c")
    assert (tmp_path / "out").read_bytes() == content


def test_only_the_last_row_of_an_id_counts(tmp_path, caplog):
    (tmp_path / "out").write_bytes(WHOLE + result(1, calibration="other").to_json())
    with ResultsFile(tmp_path / "out", "b", "c") as file:
        assert [number in file.scored for number in "012"] == [True, False, True]
    assert "1 rows by another bundle" in caplog.text


def test_a_failure_is_remembered_apart_from_what_was_scored(tmp_path):
    (tmp_path / "out").write_bytes(result(0, "error").to_json())
    with ResultsFile(tmp_path / "out", "b", "c") as file:
        assert ("0" in file.scored, file.has_failure("0")) == (False, True)
        file.append(result(0))
    with ResultsFile(tmp_path / "out", "b", "c") as file:
        assert ("0" in file.scored, file.has_failure("0")) == (True, False)


def test_a_second_writer_is_refused(tmp_path):
    with ResultsFile(tmp_path / "out", "b", "c"), pytest.raises(OodEdgeError, match="Another"):
        ResultsFile(tmp_path / "out", "b", "c")


def test_a_file_name_that_is_not_utf_8_resumes_and_reads_back(tmp_path):
    odd = msgspec.structs.replace(result(0), source="\udcff/1.jpg", camera="\udcff")
    (tmp_path / "out").write_bytes(odd.to_json())
    with ResultsFile(tmp_path / "out", "b", "c") as file:
        assert "0" in file.scored
    assert list(read_results(tmp_path / "out")) == [odd]


def test_an_id_set_forgets_nothing_as_it_grows():
    ids = IdSet()
    for number in range(0, 20_000, 2):
        ids.add(str(number))
    assert [str(number) in ids for number in range(20_000)] == [True, False] * 10_000
