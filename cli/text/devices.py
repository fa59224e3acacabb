"""What `doctor` and `check` print."""

from ood_edge.cli.text.summaries import describe_timings
from ood_edge.cli.text.tables import table
from ood_edge.runtime.device.check import Report
from ood_edge.runtime.device.doctor import Diagnosis


def describe_diagnoses(diagnoses: list[Diagnosis]) -> str:
    return table([(one.name, one.state, one.detail) for one in diagnoses])


def describe_report(report: Report) -> str:
    graphs = [("Backend", "Graph", "Probes", "Load s", "Error / tolerance")]
    for one in report.graphs:
        figures = _shown(one.load_s, ".1f"), _shown(one.probe_error, ".2f")
        graphs.append((one.backend, one.graph, "FAIL" if one.error else "pass", *figures))
    answers = [("Backend", "Images", "Changed by others", "Status unlike CPU", "Label unlike CPU")]
    for compared in report.comparisons:
        changed, statuses = compared.changed_by_company, compared.statuses_unlike_cpu
        counts = _shown(changed), _shown(statuses), _shown(compared.labels_unlike_cpu)
        answers.append((compared.backend, str(compared.images), *counts))
    backends = ", ".join(compared.backend for compared in report.comparisons)
    ending = [f"Problem: {problem}" for problem in report.problems]
    return "\n\n".join(
        [
            describe_diagnoses(report.diagnoses),
            table(graphs),
            table(answers),
            describe_timings(report.timings),
            "\n".join(ending) or f"This machine runs the bundle correctly on: {backends}.",
        ]
    )


def _shown(figure: float | None, style: str = "d") -> str:
    return "-" if figure is None else format(figure, style)
