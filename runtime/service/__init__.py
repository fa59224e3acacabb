"""`serve`: scoring over HTTP. Needs the `serve` extra."""

from ood_edge.runtime.errors import require_extra

require_extra("serve", ("fastapi", "uvicorn", "httptools", "prometheus_client"), "`serve` needs")

from ood_edge.runtime.service.app import Limits, create_app  # noqa: E402
from ood_edge.runtime.service.server import listen, serve  # noqa: E402

__all__ = ["Limits", "create_app", "listen", "serve"]
