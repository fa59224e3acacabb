"""Frozen features of an image's patches, and how far each lies from those of known images."""
