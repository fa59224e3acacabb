"""A small network that settles the easy frames, so that the ViT sees only the others."""
