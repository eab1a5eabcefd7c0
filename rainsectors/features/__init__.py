"""From level grids to the numbers that a nowcaster is fed."""
