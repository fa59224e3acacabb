"""The `ood-edge` command. Commands import the library late, so that `--help` is quick."""
