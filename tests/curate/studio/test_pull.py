"""Following a project's tasks, with a stand-in for the server. test_round_trip uses a real one."""

from contextlib import nullcontext
from types import SimpleNamespace

from curate.studio import pull
from curate.studio.client import Project
from curate.studio.tasks import task_key
from db.radar.places import Place
from db.support.times import iso
from tests.curate.web.workspaces import episodes, people_say
from tests.pictures import START, frame_name


def test_answers_follow_their_annotations_unless_the_echo_has_changed(tmp_path, monkeypatch):
    workspace, place, series = episodes(tmp_path, 1), Place(204, 264, 2), "CASFT/CAPPI_RAIN"
    data = {"file": frame_name(0), "series": series, "time": iso(START), **place._asdict()}
    task = SimpleNamespace(id=1, data=data | {"key": task_key(series, START, place, b"\1" * 4)})
    server = SimpleNamespace(clock=lambda _: 0, tasks=lambda *_, since: iter([task]))
    monkeypatch.setattr(pull, "connect", lambda _: nullcontext(server))
    monkeypatch.setattr(pull, "find_project", lambda *_: Project(1, "Rain", "tag", ""))

    def after(*answers):
        task.annotations = [
            {"id": 1, "completed_by": 2, "result": [{"value": {"choices": [answer]}}]}
            for answer in answers
        ]
        done = pull.pull(workspace)
        return done.imported, done.withdrawn, done.rejected, people_say(workspace)

    assert [after("y"), after("y"), after("n"), after(), after()] == [
        (1, 0, 0, "y"),
        (0, 0, 0, "y"),
        (1, 0, 0, "n"),
        (0, 1, 0, "-"),
        (0, 0, 0, "-"),
    ]
    task.data["key"] = task_key(series, START, place, b"\2" * 4)
    assert after("y") == (0, 0, 1, "-")
