"""Carrying a selection. In the real flood, the filtered twin judges what it takes in."""

import numpy as np
import pytest
from playwright.sync_api import expect

from curate.workspace.importing import import_pictures
from db.radar.echoes import echoes
from db.radar.twins import comparable, twin_classes
from db.store.frames import frames_between
from db.store.grids import read_grids
from db.store.series import find_series
from db.support.times import parse_time, to_seconds
from db.workspace import Workspace
from tests.curate.web.browser import needs_chromium, on_map, press
from tests.curate.web.clean.test_browser import expect_frame, expect_selected, look, saved, step_to
from tests.curate.web.workspaces import stored_regions
from tests.pictures import grid, workspace_with
from tests.shared import RADAR, needs_data

pytestmark = needs_chromium

CARRIED = 19
# The page's own code fetches the frames, and follows the echo at each start through them.
CARRY = """async ({ ids, starts, carried }) => {
  const { Frames } = await import("/static/clean/frames.js");
  const { Selection } = await import("/static/clean/selection.js");
  const { echoPixels } = await import("/static/clean/areas.js");
  const frames = await new Promise((resolve) => {
    const check = () => ids.every((id) => store.get(id)) && resolve(ids.map((id) => store.get(id)));
    const store = new Frames({ gestures: [] }, check);
    store.want(ids, { width: 480, height: 480, rates: Array(14) });
  });
  return starts.map(([at, pixel]) => {
    const selection = new Selection(frames[at], echoPixels(frames[at], frames[at].echo[pixel]));
    return frames.slice(at + 1, at + 1 + carried).map((one) => selection.in(one).pixels.join(" "));
  });
}"""


@pytest.fixture(scope="module")
def flood(tmp_path_factory):
    """Five hours at Gore: the workspace, and by frame id its levels, sure phantom and sure rain."""
    workspace = Workspace(tmp_path_factory.mktemp("flood"), create=True)
    files = (RADAR / "maritimes-2024/CASGO").glob("*/20240711*")
    import_pictures(workspace, [one for one in files if one.name.replace("T", "")[8:10] < "05"])
    frames = {}
    with workspace.read() as connection:
        raw, twin = (find_series(connection, f"CASGO/{one}_RAIN") for one in ("CAPPI", "DPQPE"))
        start = to_seconds(parse_time("2024-07-11 00:06"))
        pairs = (frames_between(connection, one, start, start + 86_400) for one in (raw, twin))
        for frame, other in zip(*pairs, strict=True):
            levels, filtered = read_grids(connection, [frame.id, other.id], raw.picture.shape)
            classes = np.stack(twin_classes(levels, filtered)[:2]) & comparable(raw.picture)
            frames[frame.id] = levels[:, :480], *classes[:, :, :480]
    return workspace, frames


@needs_data
def test_no_phantom_echo_is_carried_into_sure_rain(flood, serve, new_page):
    workspace, frames = flood
    levels, phantom, rain = (
        np.reshape(one, (len(frames), -1)) for one in zip(*frames.values(), strict=True)
    )
    starts = []
    for at in range(0, len(frames) - CARRIED, 3):
        numbers = echoes(levels[at].reshape(480, 480)).ravel()
        size, sure, wet = (np.bincount(numbers, one) for one in (None, phantom[at], rain[at]))
        for number in np.flatnonzero((size >= 5) & (sure >= 0.8 * size) & (wet == 0)):
            starts.append((at, int(np.argmax((numbers == number) & phantom[at]))))
    assert len(starts) >= 40

    page = new_page(f"{serve(workspace)}/clean?annotator=ann")
    carried = page.evaluate(CARRY, {"ids": list(frames), "starts": starts, "carried": CARRIED})
    taken = np.zeros((len(starts), 2), int)
    for counts, (at, _), parts in zip(taken, starts, carried, strict=True):
        for index, part in enumerate(parts, at + 1):
            pixels = np.array(part.split(), int)
            counts += rain[index, pixels].sum(), phantom[index, pixels].sum()
    assert taken[:, 0].max() <= 20
    assert np.count_nonzero(taken[:, 1] >= 20) >= 40  # Taking nothing would be safe too.


@needs_data
def test_gores_spoke_is_followed_and_the_storm_beside_it_is_not(flood, serve, new_page):
    workspace, frames = flood
    address = "clean?annotator=ann&series=CASGO/CAPPI_RAIN&time=2024-07-11T02:48"
    page = new_page(f"{serve(workspace)}/{address}")
    ids = list(frames)[27:37]
    expect_frame(page, ids[0])
    page.mouse.click(*on_map(page, 344, 121))
    for frame_id in ids[1:]:
        look(page)
        press(page, "ArrowRight")
        expect_frame(page, frame_id)
    expect(page.locator("#run-y")).to_have_text("10 frames")
    press(page, "Shift+Y")
    assert [frame_id for frame_id, *_ in saved(page, workspace)] == ids
    for region in stored_regions(workspace):
        _, phantom, _ = frames[region.frame_id]
        assert phantom[region.mask[:, :480]].mean() > 0.9


def test_a_solid_echo_that_flickers_is_found_again_only_in_its_place(tmp_path, serve, new_page):
    patch, beside = grid((200, 200, 12, 6)), grid((200, 212, 6, 6))
    frames = [patch, grid(), beside, patch, *[grid()] * 4, patch]
    workspace = workspace_with(tmp_path, {10 * n: one for n, one in enumerate(frames)})
    page = new_page(f"{serve(workspace)}/clean?annotator=ann")
    expect_frame(page, 1)
    page.mouse.click(*on_map(page, 205, 205))
    for frame_id, pixels in enumerate([0, 0, 144, 0, 0, 0, 0, 0], 2):
        step_to(page, frame_id)
        expect_selected(page, pixels)
