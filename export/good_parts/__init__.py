"""The model of good parts: it remembers their patches, and finds those that it cannot explain."""
