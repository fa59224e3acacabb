"""Labelled images: reading, checking, grouping and splitting them."""
