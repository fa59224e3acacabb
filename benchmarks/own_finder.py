"""Export a real detector in each layout that `--finder` reads, and compare its finds with boxes.

The detector is facebook/detr-resnet-50, which needs `pip install transformers`. Its COCO classes
are joined into MegaDetector's three. The files name no classes, as many real ones do not.

    python -m benchmarks.own_finder night/train.csv night/boxes.json
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from ood_edge.calibrate.box_metrics import overlaps
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.export.own_finder import prepare_finder
from ood_edge.runtime.media.boxes import open_boxes
from ood_edge.runtime.media.images import Preprocessing, read_file

SIDE_PX = 416
TRIAL_FRAMES, TEST_FRAMES = 4, 12
LAYOUTS = ("rtdetr_top_k", "rtdetr_queries", "yolo_end_to_end", "yolov5", "yolov8")
_COCO_CLASSES = (slice(16, 26), slice(1, 2), slice(2, 9))


class EveryLayout(nn.Module):
    def __init__(self) -> None:
        from transformers import DetrForObjectDetection

        super().__init__()
        self.detr = DetrForObjectDetection.from_pretrained(
            "facebook/detr-resnet-50", attn_implementation="eager", use_kernels=False
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        found = self.detr((images - mean) / spread)
        chances, shares = found.logits.softmax(-1), found.pred_boxes
        scores = torch.stack([chances[..., one].sum(-1) for one in _COCO_CLASSES], -1)
        best, number = scores.max(-1, keepdim=True)
        any_class, pixels = scores.sum(-1, keepdim=True) + 1e-9, shares * SIDE_PX
        return (
            torch.cat([shares, best, number.float()], -1),
            torch.cat([shares, scores], -1),
            torch.cat([box_convert(pixels, "cxcywh", "xyxy"), best, number.float()], -1),
            torch.cat([pixels, any_class, scores / any_class], -1),
            torch.cat([pixels, scores], -1).transpose(1, 2),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("boxes", type=Path)
    args = parser.parse_args()
    samples = with_finds(read_samples(args.data), open_boxes(args.boxes), args.data)
    samples = random.Random(0).sample([s for s in samples if s.finds], TRIAL_FRAMES + TEST_FRAMES)
    trial, test = samples[:TRIAL_FRAMES], samples[TRIAL_FRAMES:]
    plain = Preprocessing(SIDE_PX)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "detr.onnx")
        blank = torch.zeros(1, 3, SIDE_PX, SIDE_PX)
        torch.onnx.export(EveryLayout().eval(), (blank,), file, output_names=LAYOUTS, dynamo=False)
        model = onnx.load(file)
        for output in list(model.graph.output):
            del model.graph.output[:]
            model.graph.output.append(output)
            onnx.save(model, file)
            prepared = prepare_finder(file, [read_file(one.path) for one in trial], plain)
            with prepared.open(plain) as finder:
                ious = []
                for sample in test:
                    finds = finder.find(read_file(sample.path))
                    found = np.array([find.xyxy for find in finds if find.category == "animal"])
                    true = np.array([find.xyxy for find in sample.finds or ()])
                    ious.append(overlaps(found.reshape(-1, 4), true).max(initial=0))
            hits = [iou for iou in ious if iou >= 0.5]
            print(
                f"{output.name}: {len(hits)} of {len(test)} animals found, with a median IoU of "
                f"{np.median(hits):.2f}; read as {prepared.facts.layout}"
            )


if __name__ == "__main__":
    main()
