"""What a run writes down: which photo a frame is, and the row that it gets."""
