"""`run`: from sources to the results file, and to whoever listens."""
