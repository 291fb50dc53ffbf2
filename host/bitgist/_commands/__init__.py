"""One function for each command, from a session and flags to the command's JSON."""
