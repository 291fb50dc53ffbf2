"""The steps of the workflow, which join files, learning and boards. Nothing here prints."""
