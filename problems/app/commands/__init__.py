"""The subcommands of `mgen`. They import late, so that `mgen --help` stays quick."""
