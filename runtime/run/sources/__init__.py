"""Where a run's frames come from: files, watched folders and cameras."""
