"""Results about real files, with no model behind them."""

import msgspec
import numpy as np

from ood_edge.runtime import Detection, Guess
from ood_edge.runtime.labels import Label, LabelsFile, read_labels
from ood_edge.runtime.media.identity import image_id
from ood_edge.runtime.results.appearance import SKETCH_WIDTH, Appearance
from tests.runtime.results.test_file import result
from tests.support import encode

NOW = "2026-09-01T10:00:00+00:00"


class Card:
    def __init__(self, folder):
        self.folder, self.results, self.rows = folder / "card", folder / "results.jsonl", {}
        self.folder.mkdir()

    def add(self, name, look=0, score=2.0, content=None, **fields):
        """Frames with the same `look` are alike. With `detections`, it is a detector's."""
        path = self.folder / name
        content = content or encode(
            np.full((100, 200, 3), 9 * len(self.rows) % 256, np.uint8), "JPEG"
        )
        path.write_bytes(content)
        guesses = {"label": "cat", "top_labels": (Guess("cat", 0.7), Guess("dog", 0.2))}
        sketch = (127 * (np.arange(SKETCH_WIDTH) == look)).astype(np.int8).tobytes()
        usual = {
            "source": str(path),
            "root": str(self.folder),
            "width": 200,
            "height": 100,
            "ood_score": score,
            "p_value": 0.01,
            "reasons": ("unfamiliar",),
            "looks": Appearance(sketch, None if "detections" in fields else bytes([0, 0, 0, 255])),
        } | ({} if "detections" in fields else guesses)
        fields = usual | fields
        row = msgspec.structs.replace(
            result(image_id(fields["source"], content), "review"), **fields
        )
        with self.results.open("ab") as file:
            file.write(row.to_json())
        self.rows[name] = row
        return row

    def add_visit(self, name, labels, look=0, accepted=(), day=1, **fields):
        """Frames `name0`, `name1` and so on, from a model that finds animals and names them."""
        for number, label in enumerate(labels):
            status = "accept" if number in accepted else "review"
            guesses = (Guess(label, 0.9),)
            find = Detection((120, 20, 160, 60), label, 0.9, 2.0, 0.1, status, guesses)
            own = {"looks": None, "reasons": ()} if status == "accept" else {}
            self.add(
                f"{name}{number}",
                look,
                status=status,
                label=label,
                top_labels=guesses,
                detections=() if label == "empty" else (find,),
                event=name,
                captured_at=f"2026-05-{day:02}T06:00:{number:02}",
                **own | fields,
            )
        return self.rows[f"{name}0"].id

    def labels(self):
        """Each `Label`, by file name."""
        labels = read_labels(self.results)
        return {name: labels[row.id] for name, row in self.rows.items() if row.id in labels}

    def label(self, name, label=None, boxes=None):
        with LabelsFile(self.results) as file:
            file.add({self.rows[name].id: Label(NOW, label, boxes)})

    def saved(self):
        """By file name: the label, or each box's label and corners."""
        return {
            name: label.label
            if label.boxes is None
            else [(b.label, b.xyxy_px) for b in label.boxes]
            for name, label in self.labels().items()
        }
