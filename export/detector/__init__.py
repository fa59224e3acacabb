"""An object detector with FOOD-ID: prototypes, a flow, and a score for each box and frame."""
