"""The result row, the file that holds the rows, and what they say of each photo."""
