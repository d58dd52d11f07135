"""The `minigrad` command: arguments and printing only. Each subcommand is `command` in the module of its name."""
