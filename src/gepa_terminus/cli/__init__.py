"""The `gepa-terminus` command. Each subcommand imports the library only once it runs, so help is instant."""
