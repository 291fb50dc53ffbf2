"""One self-contained HTML page about a working folder."""
