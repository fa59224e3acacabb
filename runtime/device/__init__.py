"""What this machine can do: `doctor`, `bench` and `engine`."""
