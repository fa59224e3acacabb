"""What the demo prints, with a tiny backbone in place of the one that it downloads."""

import pytest

from ood_edge.runtime import read_results
from tests.support import ood_edge


@pytest.mark.slow
def test_the_demo_ends_in_plain_lines_and_raises_no_alarm(tiny_vit, tmp_path):
    done = ood_edge("demo", "--kind", "classifier", "--backbone", tiny_vit, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.strip().splitlines()
    assert len(lines) < 12
    assert any("of the unknown images went to a person, against" in line for line in lines)
    assert "Open ood-edge-demo/classifier/report.html in a browser" in lines[-2]
    folder = tmp_path / "ood-edge-demo/classifier"
    assert (folder / "report.html").is_file()
    results = list(read_results(folder / "results.jsonl"))
    assert len({result.camera for result in results}) == 1
    assert sum("unknown" in result.source for result in results) == len(results) / 10
    assert not any("drift" in result.warnings for result in results)
