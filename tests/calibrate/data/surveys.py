"""Files that stand for a survey's photos. The readers never open them as pictures."""

import os

from ood_edge.calibrate import DataSource
from ood_edge.calibrate.data.formats import read_samples


def make_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def labels_of(data, root, **how):
    return {os.path.relpath(s.path, root): s.label for s in read_samples(DataSource(data, **how))}
