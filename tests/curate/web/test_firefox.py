from tests.curate.web.firefox import ENTER, SHIFT, firefox, needs_firefox
from tests.curate.web.workspaces import people_say, stored_labels
from tests.pictures import grid, workspace_with


@needs_firefox
def test_candidates_runs_and_regions_are_answered_and_undone(tmp_path, serve):
    echo = grid((190, 220, 60, 1))  # Over the target, and the middle of the map.
    workspace = workspace_with(tmp_path / "w", dict.fromkeys([0, 10, 20], echo))
    url = serve(workspace)

    def saved():
        browser.find("#saved[data-pending='0']")
        return people_say(workspace)

    with firefox(tmp_path / "profile") as browser:
        browser.call("Navigate", url=f"{url}/label")
        browser.find("#naming[open]")
        for key in ("b", "o", ENTER):
            browser.press(key)
        browser.find("[data-candidate]")
        browser.press("y")
        assert saved().count("y") == 1
        browser.press("z")
        assert saved() == "---"
        browser.find("#film[data-seen='3']")
        browser.press(SHIFT, "N")
        assert saved() == "nnn"

        browser.call("Navigate", url=f"{url}/clean")
        browser.find("#map[data-frame]")
        browser.click("#map")
        browser.find("#selected[data-pixels='3600']")
        browser.press("y")
        assert saved() == "ynn"
    assert {row.annotator for row in stored_labels(workspace)} == {"bo"}
