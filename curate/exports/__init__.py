"""A series' rain rates as one file for other tools: NetCDF, or Zarr as MLCast asks for it."""
