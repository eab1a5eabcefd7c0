"""/clean: looking at cleaned frames, and answering for whole echoes."""
