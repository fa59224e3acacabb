"""What the tests of recognising photos share."""

import json
from pathlib import Path

FIRST_CARD = [("1.jpg", "2026-05-01T07:00:00", "elk"), ("2.jpg", "2026-05-01T08:00:00", "")]


def seen(season):
    return sorted((Path(r["source"]).name, r["status"], r["labelled_by"]) for r in season.csv())


def as_released(season):
    """Take out of the results what the first release did not write."""
    later = ("file", "repeat", "scoring_id", "earlier_ids")
    rows = [{name: row[name] for name in row if name not in later} for row in season.rows()]
    season.results.write_text("".join(json.dumps(row) + "\n" for row in rows))
