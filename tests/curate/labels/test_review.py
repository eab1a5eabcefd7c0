import numpy as np

from curate.cli import main
from curate.labels.review import region_disputes
from db.store.labels import Label, add_labels
from tests.pictures import run


def draw(workspace, name, answer, rows, source="clean"):
    """The drizzle has ten pixels in each of the rows 200 to 209."""
    mask = np.zeros((480, 580), bool)
    mask[slice(*rows)] = True
    with workspace.write() as connection:
        add_labels(connection, [Label(1, mask, answer, name, source)])


def disputed(workspace, name=""):
    with workspace.read() as connection:
        return sum(int(mask.sum()) for _, mask in region_disputes(connection, name))


def test_regions_are_compared_by_pixel_and_disputed_until_review_settles_them(workspace):
    draw(workspace, "ann", "y", (200, 210))
    draw(workspace, "ann", "n", (207, 210))
    assert disputed(workspace) == 0
    draw(workspace, "Bo", "y", (200, 205))
    draw(workspace, "bo", "n", (205, 210))
    assert disputed(workspace) == 20

    draw(workspace, "bo", "n", (205, 207), "review")
    assert (disputed(workspace), disputed(workspace, "BO")) == (20, 0)
    draw(workspace, "cy", "n", (205, 207), "review")
    assert disputed(workspace) == 0
    draw(workspace, "cy", "unsure", (200, 201))
    assert disputed(workspace) == 10

    report = run(main, "labels", "report", "-w", workspace.root)
    [pair] = report["agreement"]
    assert (report["regions"], report["frames_to_review"]) == (7, 1)
    # They agree on 80 of 100, and by chance would on 0.7 x 0.5 + 0.3 x 0.5.
    assert (pair["pixels"], pair["pixels_agreed"], pair["pixel_kappa"]) == (100, 80, 0.6)
