"""Failures that a user can fix. Anything else that is raised is a bug."""

from importlib.util import find_spec


class OodEdgeError(Exception):
    """An expected failure. Its message names the file or option, the cause and the remedy."""


class ImageError(OodEdgeError):
    """One image cannot be read. A run records it in an `error` row and goes on."""


class BackendError(OodEdgeError):
    """A backend is missing, cannot load a graph, or does not give the calibrated answers."""


class CertificateError(OodEdgeError):
    """A camera's certificate is not trusted."""

    remedy = "it was sent no password. If it is your camera, give its certificate as --camera-ca"


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OodEdgeError(f"Unknown --{option} {value!r}. Choose from: {', '.join(choices)}.")


def require_range(option: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise OodEdgeError(f"--{option} is {value:g}. Give a value from {low} to {high}.")


def require_extra(extra: str, modules: tuple[str, ...], who_needs: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise OodEdgeError(
            f"{who_needs} {', '.join(missing)}. In the ood-edge checkout, run `pip install "
            f"'.[{extra}]'`; or add `[{extra}]` to the wheel or URL that you installed."
        )
