"""A GStreamer pipeline as a camera: CSI and GigE Vision cameras, and hardware decoders."""
