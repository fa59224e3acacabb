"""Print each name or parameter of a stand-in that the real module lacks.

python -m tests.backends.compare_bindings STAND_IN REAL
"""

import enum
import importlib
import inspect
import re
import sys


def real_parameters(function):
    """One list for each overload. The bindings have signatures only in their docstrings."""
    if inspect.isfunction(function):
        return [list(inspect.signature(function).parameters)]
    signatures = re.findall(
        rf"^(?:\d+\. )?{function.__name__}\((.*?)\)(?: ->.*)?$", function.__doc__, re.M
    )
    plain = (re.sub(r"\[.*?\]|<.*?>", "", signature) for signature in signatures)
    return [
        [re.split("[:=]", part)[0].split()[-1] for part in text.split(",") if part]
        for text in plain
    ]


def differences(fake, real, path):
    members = fake.__members__ if isinstance(fake, enum.EnumMeta) else vars(fake)
    for name, value in members.items():
        constructor = name == "__init__" and fake.__name__ in ("Builder", "OnnxParser", "Runtime")
        foreign = inspect.ismodule(fake) and getattr(value, "__module__", None) != fake.__name__
        if foreign or (name.startswith("_") and not constructor):
            continue
        if not hasattr(real, name):
            yield f"{path}.{name} does not exist"
        elif inspect.isclass(value):
            yield from differences(value, getattr(real, name), f"{path}.{name}")
        elif inspect.isfunction(value):
            ours, overloads = (
                list(inspect.signature(value).parameters),
                real_parameters(getattr(real, name)),
            )
            if not any(theirs[: len(ours)] == ours for theirs in overloads):
                yield f"{path}.{name} takes {overloads}, not {ours}"


if __name__ == "__main__":
    real = importlib.import_module(sys.argv[2])
    print(*differences(importlib.import_module(sys.argv[1]), real, real.__name__), sep="\n", end="")
