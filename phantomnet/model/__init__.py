"""Networks, their fitting and their files."""
