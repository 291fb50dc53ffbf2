"""Finding, flashing and talking to boards."""
