"""The `review` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def review(
    results: Annotated[Path, Argument(metavar="RESULTS", help="What `run -o` wrote.")],
) -> None:
    """Count the frames that wait for a person's label."""
    from ood_edge.runtime.labels import read_labels
    from ood_edge.runtime.results_file import read_results

    labels = read_labels(results)
    print(sum(row.status == "review" and row.id not in labels for row in read_results(results)))
