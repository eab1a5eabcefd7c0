"""Reading gridded numbers from files: where they lie, when they hold, and what they mean.

`formats` has the table of formats, and each format's module gives a `field.RainField`. Nothing here
knows about levels or workspaces, so `curate` and `raincheck` both read with it.
"""
