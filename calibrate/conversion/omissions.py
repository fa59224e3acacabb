"""What a conversion leaves out or doubts, so that it can say so at the end."""

from dataclasses import dataclass, field

from ood_edge.calibrate.data.samples import list_some
from ood_edge.runtime.progress import log

_EXAMPLES = 5


@dataclass
class Omissions:
    """Only the first few names are remembered."""

    count: int = 0
    labelled: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, text: str, is_labelled: bool = False) -> None:
        self.count += 1
        if is_labelled:
            self.labelled += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(text)

    def listed(self) -> str:
        return list_some(self.examples, _EXAMPLES, total=self.count)

    def report(self, what: str, remedy: str) -> None:
        if self.count:
            labelled = f", {self.labelled} with a person's label" if self.labelled else ""
            log.warning(
                "Left out %s (%d%s). %s\n%s", what, self.count, labelled, remedy, self.listed()
            )
