"""The operator's screen: `board.py` decides what it says, and the page only shows that."""

from ood_edge.runtime.service.screen.board import Board
from ood_edge.runtime.service.screen.routes import screen_routes

__all__ = ["Board", "screen_routes"]
