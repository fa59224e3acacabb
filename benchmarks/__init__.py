"""Measurements of speed and quality. Run each from the checkout: `python -m benchmarks.NAME`."""
