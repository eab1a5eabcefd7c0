"""Rain gauges: importing their tables, and comparing the radar with them."""
