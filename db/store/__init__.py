"""Every query of a workspace's database, one module for each kind of record."""
