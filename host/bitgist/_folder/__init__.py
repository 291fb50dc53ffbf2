"""The working folder, and the windows that are made of its takes."""
