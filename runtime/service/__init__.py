"""`serve`: a station that answers HTTP and a PLC, and has a screen. Needs the `serve` extra."""

from ood_edge.runtime.errors import require_extra

require_extra("serve", ("fastapi", "uvicorn", "httptools", "prometheus_client"), "`serve` needs")

from ood_edge.runtime.listening import listen  # noqa: E402
from ood_edge.runtime.service.options import Limits, StationOptions  # noqa: E402
from ood_edge.runtime.service.station import Station, create_app  # noqa: E402

__all__ = ["Limits", "Station", "StationOptions", "create_app", "listen"]
