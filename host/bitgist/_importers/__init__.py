"""Reads people's own files as takes, a block at a time, so that a stream needs no other code.

`sources` finds the files, `annotations` reads those that describe others, and `labels` labels them.
Then `formats` turns bytes into tables, `roles` decides what each column is, which makes a table a
recording, and `cutting` divides that into takes. `collecting` runs these steps.
"""
