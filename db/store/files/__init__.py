"""The files on record, and the frames and labels that follow from them."""
