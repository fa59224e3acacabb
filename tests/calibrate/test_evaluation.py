import csv

import pytest
from sklearn.metrics import roc_auc_score

from ood_edge.calibrate import evaluate


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_scores_file_reproduces_every_auroc(bundle, photos, tmp_path):
    evaluation = evaluate(bundle, photos / "test", photos / "unknown", scores=tmp_path / "s.csv")
    rows = read_rows(tmp_path / "s.csv")
    for name, report in evaluation.scores.items():
        values = [float(row[f"score_{name}"]) for row in rows]
        unknown = [row["kind"] == "unknown" for row in rows]
        assert report.auroc == pytest.approx(roc_auc_score(unknown, values))
