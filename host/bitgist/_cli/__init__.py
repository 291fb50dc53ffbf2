"""The commands. Each module registers a group, and imports what is slow only when it runs."""
