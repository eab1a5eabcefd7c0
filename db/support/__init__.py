"""What every package needs that has nothing to do with SQL or radar."""
