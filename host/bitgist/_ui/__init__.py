"""`ui`: the live page, which calls the commands' functions as the command line does."""
