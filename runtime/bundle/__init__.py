"""A bundle on disk: its manifest, its calibration and its probes."""
