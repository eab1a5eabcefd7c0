import io
import secrets
import time

import httpx
import pytest
from PIL import Image

from curate.cli import main
from curate.queue.lanes import Reason, labelling_queue
from curate.studio import pull
from db.store.candidates import Scope
from db.store.labels.queries import candidate_votes
from db.support.times import iso
from tests.curate.studio.server import label_studio, needs_studio, personal_token_of_new_user
from tests.curate.web.workspaces import candidates, episodes, give_model, stored_labels
from tests.pictures import run

pytestmark = needs_studio


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with label_studio(tmp_path_factory.mktemp("studio") / "log") as running:
        yield running


def choice(answer):
    value = {"choices": [answer]}
    return [{"from_name": "label", "to_name": "image", "type": "choices", "value": value}]


def standing(workspace):
    with workspace.read() as connection:
        ids, votes = candidate_votes(connection, Scope())
    return dict(zip(zip(ids, votes.annotator, strict=True), votes.answer, strict=True))


def test_the_server_does_not_call_out_for_tips(server):
    assert httpx.get(f"{server.url}/heidi-tips").text == "Switched off."


def test_push_annotate_as_two_users_edit_skip_delete_and_pull(server, tmp_path, monkeypatch):
    from label_studio_sdk import LabelStudio

    workspace = episodes(tmp_path / secrets.token_hex(6), 3, 3, 2)
    give_model(workspace, {one: one / 10 for one in candidates(workspace)})
    personal = personal_token_of_new_user(server.url, f"{secrets.token_hex(6)}@example.org")
    tokens = server.legacy_token, personal
    ann, bo = (LabelStudio(base_url=server.url, api_key=token) for token in tokens)
    ann_name, bo_name = (f"studio-{user.users.whoami().id}" for user in (ann, bo))
    monkeypatch.setenv("LABEL_STUDIO_URL", server.url)

    def curate(command, token, *options, **how):
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
        return run(main, "studio", command, "-w", workspace.root, *options, **how)

    assert "refused the token" in curate("push", "0" * 40, fails=True)
    assert "Run `curate studio push -w " in curate("pull", personal, fails=True)
    first = curate("push", server.legacy_token, "--limit", 5)
    assert (first["pushed"], first["left"]) == (5, 3)
    assert [curate("push", personal)["pushed"] for _ in range(2)] == [3, 0]

    project, queue = first["project"], labelling_queue(workspace)
    tasks = list(ann.tasks.list(project=project))
    assert [task.data["time"] for task in tasks] == [iso(t) for t in queue.pool.time[queue.order]]
    assert ann.projects.get(project).show_collab_predictions is False
    assert [task.total_predictions for task in tasks] == [1] * 8
    picture = httpx.get(server.url + tasks[0].data["image"], headers=bo.get_auth_headers())
    assert Image.open(io.BytesIO(picture.content)).width == 1232

    def annotate(user, number, answer):
        skip = answer == "skip"
        result = [] if skip else choice(answer)
        return user.annotations.create(tasks[number].id, result=result, was_cancelled=skip).id

    ids = queue.pool.id[queue.order].tolist()
    edited, deleted = annotate(ann, 0, "y"), annotate(ann, 1, "y")
    annotate(bo, 0, "n")
    annotate(bo, 1, "unsure")
    annotate(bo, 2, "skip")
    annotate(ann, 3, "y")
    second_thought, cancelled = annotate(ann, 3, "n"), annotate(bo, 4, "y")
    annotate(ann, 5, "maybe")
    for number in (6, 7):
        annotate(ann, number, "n")
    monkeypatch.setattr(pull, "OVERLAP_SECONDS", 0)
    time.sleep(1)  # The server gives its time in whole seconds.
    pulled = curate("pull", personal)
    assert (pulled["imported"], pulled["rejected"]) == (8, 1)
    assert "'maybe'" in pulled["problems"][0]
    expected = {
        (ids[0], ann_name): "y",
        (ids[0], bo_name): "n",
        (ids[1], ann_name): "y",
        (ids[1], bo_name): "unsure",
        (ids[3], ann_name): "n",
        (ids[4], bo_name): "y",
        (ids[6], ann_name): "n",
        (ids[7], ann_name): "n",
    }
    assert standing(workspace) == expected
    picks = set(queue.pool.id[queue.reason == Reason.RANDOM]) & {one for one, _ in expected}
    assert {row.candidate_id for row in stored_labels(workspace) if row.sampled} == picks
    assert curate("pull", personal)["tasks"] == 0

    ann.annotations.update(edited, result=choice("n"))
    ann.annotations.delete(deleted)
    ann.annotations.delete(second_thought)
    bo.annotations.update(cancelled, was_cancelled=True)
    ticked = {"all": False, "included": [tasks[6].id]}
    ann.actions.create(id="delete_tasks_annotations", project=project, selected_items=ticked)
    pulled = curate("pull", server.legacy_token)
    assert (pulled["tasks"], pulled["imported"], pulled["withdrawn"]) == (5, 2, 3)
    expected |= {(ids[0], ann_name): "n", (ids[3], ann_name): "y"}
    del expected[ids[1], ann_name], expected[ids[4], bo_name], expected[ids[6], ann_name]
    assert standing(workspace) == expected
    again = curate("pull", personal, "--full")
    assert (again["tasks"], again["imported"], again["withdrawn"]) == (8, 0, 0)

    for _ in range(2):
        run(main, "labels", "undo", "-w", workspace.root)
    assert not standing(workspace)
    assert curate("pull", personal)["imported"] == len(expected)
    assert standing(workspace) == expected

    give_model(workspace, dict.fromkeys(ids, 0.9))
    assert [curate("push", personal)["predictions"] for _ in range(2)] == [8, 0]

    for form in ("JSON", "JSON_MIN", "CSV"):
        export = tmp_path / f"export-{form}"
        address = f"{server.url}/api/projects/{project}/export?exportType={form}"
        export.write_bytes(httpx.get(address, headers=ann.get_auth_headers(), timeout=120).content)
        twin = episodes(tmp_path / form, 3, 3, 2)
        run(main, "labels", "import", export, "-w", twin.root)
        assert standing(twin) == expected
        assert run(main, "labels", "import", export, "-w", workspace.root)["imported"] == 0

    stored = b"".join(path.read_bytes() for path in workspace.root.glob("curate.*"))
    assert not any(token.encode() in stored for token in tokens)
    ann.projects.delete(project)
