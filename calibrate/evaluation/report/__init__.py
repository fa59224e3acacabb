"""`evaluate --report`: one HTML page, with no script and nothing to fetch.

Its words and markup are in `templates/`. The modules here work out what is drawn.
"""

from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from ood_edge.calibrate.conversion.people import KEEP_PEOPLE, People
from ood_edge.calibrate.evaluation import box_figures, breakdowns, figure_text, flaw_figures
from ood_edge.calibrate.evaluation.event_text import event_rows
from ood_edge.calibrate.evaluation.report import charts
from ood_edge.calibrate.evaluation.report.confusion import choose_matrix
from ood_edge.calibrate.evaluation.report.gallery import choose_galleries
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.evaluation.summary import evaluation_ending, statements

_FILTERS = ("counted", "guess", "percent", "points", "rate", "rounded", "span")


def write_report(
    scored: ScoredSet, evaluation: breakdowns.Breakdowns, path: Path, people: People = KEEP_PEOPLE
) -> None:
    page = _page().render(
        scored=scored,
        evaluation=evaluation,
        words=evaluation.words,
        ending=evaluation_ending(evaluation),
        statements=statements(evaluation),
        matrix=choose_matrix(evaluation.confusion, scored.classes),
        galleries=choose_galleries(scored, people),
        today=date.today(),
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _page() -> Any:
    import jinja2  # Only a report needs it, and every command imports this module.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update({name: getattr(figure_text, name) for name in _FILTERS})
    environment.filters.update(
        number="{:,}".format,
        least_familiar_first=breakdowns.least_familiar_first,
        least_caught_first=breakdowns.least_caught_first,
    )
    environment.globals.update(
        charts=charts,
        event_rows=event_rows,
        TIGHT_MEANS=flaw_figures.TIGHT_MEANS,
        DOUBTED_SHARE=box_figures.DOUBTED_SHARE,
        FALSE_ALARM_RATES=box_figures.FALSE_ALARM_RATES,
    )
    return environment.get_template("page.html")
