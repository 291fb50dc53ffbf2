"""The working folder, and the files that people bring."""
