"""Which part a file is of, by its name, and which type and view, by its folders."""

import os
import re
from dataclasses import dataclass
from pathlib import PurePath

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import SourceFile, is_stream
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.run.part_types import PartType, PartTypes, View


@dataclass(frozen=True)
class Route:
    """With no `part_type`, the picture cannot be inspected, because of `problem`."""

    part_type: PartType | None
    view: View = None
    part_id: str | None = None
    problem: str | None = None


class Router:
    def __init__(self, part_types: PartTypes, options: RunOptions) -> None:
        self._part_types, self._pattern = part_types, options.part_pattern
        if self._pattern is None and (options.is_station or part_types.are_named):
            self._pattern = "{id}"
        self._expression = None if self._pattern is None else _expression(self._pattern)
        self._missed = LastingFault()

    def route(self, item: SourceFile | Frame) -> Route:
        types = self._part_types
        if not types.are_named:
            return Route(types[0], None, self.part_id(item))
        if item.problem and path_of(item) == item.root:  # A source's own fault.
            return Route(None, problem=item.problem)
        folders, part_id = folders_of(item), self.part_id(item)
        if (part_type := types.named(*folders)) is None:
            problem = f"its part type is unknown; put it in a folder named one of {types.choices}"
            return Route(None, None, part_id, problem)
        views = [view for view in part_type.inspectors if view in folders]
        if len(part_type.inspectors) == 1:
            return Route(part_type, next(iter(part_type.inspectors)), part_id)
        if len(views) != 1:
            names = ", ".join(map(str, part_type.inspectors))
            problem = f"its view is unknown; put it in a folder named one of {names}"
            return Route(None, None, part_id, problem)
        if part_id is None:
            return Route(None, problem="its name holds no part id; check --part-pattern")
        return Route(part_type, views[0], part_id)

    def part_id(self, item: SourceFile | Frame) -> str | None:
        path = path_of(item)
        if self._expression is None or not is_file(item):
            return None
        if found := self._expression.fullmatch(PurePath(path).stem):
            return found["id"]
        self._missed.begin("--part-pattern %s does not fit the name %s.", self._pattern, path)
        return None


def path_of(item: SourceFile | Frame) -> str:
    return item.path if isinstance(item, SourceFile) else item.source or ""


def is_file(item: SourceFile | Frame) -> bool:
    """Not a camera's frame, nor the report of a source's fault."""
    if isinstance(item, SourceFile) or item.file is not None:
        return True
    return item.source != item.root and not is_stream(item.source)


def folders_of(item: SourceFile | Frame) -> tuple[str, ...]:
    """From the `SOURCE` itself down to the file's own folder."""
    if not is_file(item):
        return ()
    folder, root = PurePath(os.path.abspath(path_of(item))).parent, item.root or ""
    top = min(len(PurePath(os.path.abspath(root)).parts), len(folder.parts))
    return folder.parts[top - 1 :]


def _expression(pattern: str) -> re.Pattern[str]:
    if pattern.count("{id}") != 1 or pattern.count("*") > 3:
        raise OodEdgeError(
            f"--part-pattern {pattern} must hold {{id}} once, and at most three * for any text, "
            "as in 'cam1_{id}_*'."
        )
    before, after = (re.escape(text).replace(r"\*", ".*?") for text in pattern.split("{id}"))
    return re.compile(f"{before}(?P<id>.+?){after}", re.DOTALL)
