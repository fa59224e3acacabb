"""What this machine can do: `doctor`, `check`, `bench` and `engine`."""
