"""The ViT classifier: its network, its scores and how they are trained."""
