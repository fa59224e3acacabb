"""The rows of `observations.csv`: what each frame shows, and what each event held."""

from collections.abc import Iterator
from datetime import datetime

from ood_edge.calibrate.conversion.archive import Event
from ood_edge.calibrate.conversion.calling import Method
from ood_edge.calibrate.conversion.camtrap_dp.deployments import Deployment
from ood_edge.calibrate.conversion.camtrap_dp.survey import Meanings
from ood_edge.calibrate.conversion.camtrap_dp.tables import Row, stamp
from ood_edge.calibrate.conversion.observations import observe
from ood_edge.runtime.results.categories import EMPTY
from ood_edge.runtime.results.photos import Photo

_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_UNKNOWN = {"observationType": "unknown"}


def frame_observations(photo: Photo, time: datetime, meanings: Meanings) -> Iterator[Row]:
    """One for each box, or for the frame if no box stands for what was decided about it."""
    row = observe(photo)
    things = list(row.boxes or ())
    if not any(box.status == row.whole.status for box in things):
        things.append(row.whole)
    shared = {"eventStart": stamp(time), "eventEnd": stamp(time), "observationLevel": "media"}
    if photo.label and photo.label.unseen:  # The label is the visit's, and so is its row.
        yield shared | {"observationID": f"{row.result.id}-0", "observationType": "unclassified"}
        return
    shared |= _classifier("human" if photo.label else "machine", [photo])
    frame = "" if row.result.frame is None else f"|frame:{row.result.frame}"
    for number, thing in enumerate((*things, *row.others)):
        seen: Row = _UNKNOWN
        if thing.status == "accept":
            count = 1 if thing.xyxy_px else None
            seen = _accepted(thing.label or EMPTY, count, thing.confidence, meanings)
        own = {
            "observationID": f"{row.result.id}-{number}",
            "observationTags": _tags(thing.status, thing.ood_score) + frame,
        }
        box = dict(zip(_BOX, row.shares(thing), strict=True)) if thing.xyxy_px else {}
        yield shared | seen | own | box


def event_observations(event: Event, deployment: Deployment, meanings: Meanings) -> Iterator[Row]:
    """One for each species. They are what GBIF and camtrapdp count."""
    call = event.call
    start, end = map(deployment.zoned, event.span or ())
    shared = {
        "deploymentID": deployment.id,
        "eventID": event.id,
        "eventStart": stamp(start),
        "eventEnd": stamp(end),
        "observationLevel": "event",
        "observationTags": _tags(call.status, call.ood_score),
    }
    accepted = [
        _accepted(one.label, one.count, one.confidence, meanings)
        | _classifier(one.method, event.photos)
        for one in call.species
    ]
    for number, seen in enumerate(accepted or [_UNKNOWN | _classifier(call.method, event.photos)]):
        yield shared | seen | {"observationID": f"event-{event.id}-{number}"}


def _accepted(label: str, count: int | None, confidence: float | None, meanings: Meanings) -> Row:
    kind, name = meanings.of(label)
    return {
        "observationType": kind,
        "scientificName": name,
        "count": None if kind == "blank" else count or None,
        "classificationProbability": confidence,
    }


def _classifier(method: Method, photos: list[Photo]) -> Row:
    result, by = photos[0].result, None
    if method == "human":
        times = [photo.label.labelled_at for photo in photos if photo.label]
    else:
        times = [photo.result.processed_at for photo in photos]
        bundles = filter(None, (result.bundle_id, result.classifier_id))
        by = f"ood-edge bundle {' and '.join(bundles)}"
    return {
        "classificationMethod": method,
        "classifiedBy": by,
        "classificationTimestamp": stamp(max(map(datetime.fromisoformat, times))),
    }


def _tags(status: str, ood_score: float | None) -> str:
    return f"status:{status}" + ("" if ood_score is None else f"|oodScore:{ood_score:.6g}")
