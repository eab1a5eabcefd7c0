"""Labels: files, derived labels, review and Label Studio."""
