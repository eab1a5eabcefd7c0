"""Nowcasters: networks, training and files."""
