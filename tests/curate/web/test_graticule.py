import numpy as np

from curate.web.graticule import LINE_GREY, graticule
from db.support.grids.geometry import LAT_LON, Grid


def test_lines_lie_at_round_degrees_also_across_the_date_line():
    grid = Grid(LAT_LON, 178.495, -15.495, 0.01, 0.01, 400, 400).in_metres()
    lines = graticule(grid) == LINE_GREY
    assert np.flatnonzero(lines.mean(axis=0) > 0.8).tolist() == [50, 150, 250, 350]
    assert np.flatnonzero(lines.mean(axis=1) > 0.8).tolist() == [50, 150, 250, 350]
