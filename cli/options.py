"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FORMATS = (
    "Class folders, a CSV (file,label), Timelapse's CSV, a Camtrap DP package, camtrapR's folders, "
    "COCO JSON, a VOC folder or a YOLO data.yaml."
)

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help=_FORMATS,
    ),
]
TrainingData = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help=f"{_FORMATS} Several are joined.",
    ),
]
BundlePath = Annotated[Path, Argument(metavar="BUNDLE", help="A bundle's folder.")]
NewBundle = Annotated[
    Path, Option("--output", "-o", metavar="BUNDLE", help="The folder to create.")
]
NewCheckpoint = Annotated[
    Path, Option("--output", "-o", metavar="CHECKPOINT", help="The folder to create.")
]
Classifier = Annotated[
    Path | None,
    Option(metavar="BUNDLE", help="Detectors: this classifier labels and scores each box."),
]
Boxes = Annotated[
    list[Path] | None,
    Option(metavar="FILE.json", help="MegaDetector's output for these images. Repeatable."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Backend = Annotated[
    str, Option(metavar="NAME", help="tensorrt, cuda or cpu; auto tries them in that order.")
]
Workers = Annotated[
    int | None,
    Option(min=1, max=256, help="Images scored at once.  [default: enough for every core]"),
]
PassClass = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="Give each part a verdict: this class passes. Repeatable."),
]
PassEmpty = Annotated[
    bool, Option("--pass-empty", help="Detectors: an accepted frame with no box passes.")
]

Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="A timm model, or a local one.  [default: vit_small_patch14_dinov2.lvd142m; for a "
        "detector, resnet18.a1_in1k]",
    ),
]
ConvBackbone = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="The second backbone. For good parts it sees fine texture (resnet18.tv_in1k), and "
        "for other classifiers it takes the first look (MobileNetV4).",
    ),
]
GoodClass = Annotated[
    list[str] | None,
    Option(
        "--good-class",
        metavar="NAME",
        help="Classifiers: look for small flaws in frames that are given this class. Repeatable.  "
        "[default: good, ok, pass and the like]",
    ),
]
Finder = Annotated[
    str | None, Option(metavar="FILE.onnx", help="Find the animals with your own detector.")
]
NoFinder = Annotated[
    bool, Option("--no-finder", help="Classify whole frames, and never look for animals.")
]
NoGoodClass = Annotated[
    bool, Option("--no-good-class", help="Classifiers: treat no class as good parts.")
]
Weights = Annotated[
    str | None, Option(metavar="FILE", help="Local weights for the named backbone.")
]
Preset = Annotated[
    str,
    Option(metavar="NAME", help="paper: the published method's backbone, schedules and score."),
]
Recipe = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What to tune: attention (the last block's), full or frozen.  [default: attention]",
    ),
]
Arch = Annotated[
    str | None,
    Option(metavar="NAME", help="The detector: fcos, retinanet or faster-rcnn.  [default: fcos]"),
]
Known = Annotated[
    str | None,
    Option(metavar="A,B,C", help="Detect only these classes, and leave out frames with others."),
]
ArWeight = Annotated[
    float | None,
    Option(help="The weight of a detector's attractive-repulsive loss.  [default: 0.5]"),
]
SecondBackbone = Annotated[
    str | None,
    Option(
        metavar="NAME|FOLDER|none",
        help="A ViT that a detector keeps if it finds new classes clearly better.  "
        "[default: DINOv2-S; with --backbone or --weights, none]",
    ),
]
Epochs = Annotated[int | None, Option(help="Passes over the data.")]
CaeEpochs = Annotated[int | None, Option(help="Passes over the heatmaps for the CAE.")]
ImageSize = Annotated[
    int | None,
    Option(help="The model's input, in pixels.  [default: 224; for a detector, to suit the boxes]"),
]
BitDepth = Annotated[int | None, Option(help="Bits in use in 16-bit files.  [default: measured]")]
IgnoreRegion = Annotated[
    list[str] | None,
    Option(
        "--ignore-region",
        metavar="L,T,R,B",
        help="Mask this part of every frame, in shares: 0,0.95,1,1 is the bottom. Repeatable.",
    ),
]
Roi = Annotated[
    str | None,
    Option(
        metavar="L,T,R,B",
        help="Crop every frame to this part, in shares: 0.25,0,0.75,1 is the middle half.",
    ),
]
Crops = Annotated[
    bool, Option("--crops", help="Classifiers: learn from the inside of each box of boxed data.")
]
Device = Annotated[str, Option(metavar="NAME", help="Where to train: auto, cpu or cuda.")]
Seed = Annotated[int, Option(help="Seeds the splits and the training.")]

NoPrune = Annotated[
    bool, Option("--no-prune", help="Classifiers: no first look. The ViT sees every frame.")
]
Target = Annotated[
    str | None,
    Option(metavar="cpu|gpu", help="A small bundle, for one target only."),
]
Precision = Annotated[
    str | None,
    Option(
        metavar="fp32|fp16|int8",
        help="[default: int8 for cpu, fp16 for gpu, where they agree with PyTorch]",
    ),
]

People = Annotated[
    str,
    Option(
        metavar="keep|omit|blur", help="Leave out events that show people, or blur their pictures."
    ),
]
PersonLabels = Annotated[
    list[str] | None,
    Option(metavar="LABEL", help="A label of yours that means people, such as hiker. Repeatable."),
]

ReviewRate = Annotated[
    float | None,
    Option(help="The largest share of known frames to call unfamiliar.  [default: 0.05]"),
]
Confidence = Annotated[
    float | None,
    Option(help="Keep each promise with this probability, such as 0.95, not just on average."),
]
Score = Annotated[
    str | None, Option(metavar="NAME", help="The deciding score.  [default: chosen in training]")
]
MaxError = Annotated[
    float | None,
    Option(help="The largest share of accepted labels that may be wrong.  [default: 0.05]"),
]
MaxMiss = Annotated[
    float | None,
    Option(help="The largest share of animals or defects that may be missed.  [default: 0.05]"),
]
ReviewBelow = Annotated[
    float | None,
    Option(help="Classifiers: a fixed least confidence, in place of --max-error and --max-miss."),
]
MinConfidence = Annotated[
    float | None,
    Option(help="Detectors: a box with less confidence is dropped.  [default: chosen in training]"),
]
