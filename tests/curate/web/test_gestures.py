import numpy as np

from db.store.labels import Label, add_labels
from tests.curate.web.client import Annotator, serving
from tests.curate.web.workspaces import candidates, episodes, people_say


def test_a_redo_fails_for_an_answer_that_was_never_stored_or_has_been_replaced(tmp_path):
    workspace = episodes(tmp_path, 2)
    first, second = candidates(workspace)
    with serving(workspace) as client:
        ann = Annotator(client, "ann")
        ann.visit()
        replaced, kept = ann.answer({first: "y"}), ann.answer({second: "y"})
        ann.undo(kept), ann.undo(replaced)
        ann.answer({first: "n"})
        redos = [{"id": one, "annotator": "ann", "redo": True} for one in (replaced, kept, "lost")]
        reply = ann.post("/api/gestures", gestures=redos)
    assert (reply["failed"], people_say(workspace)) == ([replaced, "lost"], "ny")
    assert "again since" in reply["message"] and "never stored" in reply["message"]


def test_disputed_frames_count_among_what_waits_for_review(tmp_path):
    workspace, away_from_the_target = episodes(tmp_path, 3), np.zeros((480, 580), bool)
    away_from_the_target[210:] = True
    answers = [(frame, *said, "clean") for frame in (1, 2) for said in (("y", "ann"), ("n", "bo"))]
    with workspace.write() as connection:
        for frame_id, *rest in [*answers, (1, "y", "ann", "review")]:
            add_labels(connection, [Label(frame_id, away_from_the_target, *rest)])
    with serving(workspace) as client:
        visits = [Annotator(client, name, "review").visit() for name in ("ann", "cy")]
    assert [row["link"] for row in visits[0]["listed"]] == ["/clean?review&frame=2"]
    seen = [visit["progress"] for visit in visits]
    assert [(one["review"], one["frames"]) for one in seen] == [(2, 1), (2, 2)]
