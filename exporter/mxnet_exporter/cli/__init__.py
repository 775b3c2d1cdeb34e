"""The commands. Each has `add_arguments(parser)` and `run(arguments)`."""
