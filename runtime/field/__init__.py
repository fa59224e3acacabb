"""`run`: scoring cards, videos, watched folders and cameras, for months if need be."""
