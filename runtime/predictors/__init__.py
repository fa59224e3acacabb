"""From pixels to a decision, for each kind of model."""
