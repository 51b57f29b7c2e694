"""The `gepa-terminus` command. It uses the library's public names, which load on first use."""
