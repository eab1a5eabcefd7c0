"""The requests of the labelling page, made without a browser."""

from contextlib import contextmanager
from itertools import count

from fastapi.testclient import TestClient

from curate.queue.lanes import Shares
from curate.web.app import create_app

_gestures = count()


@contextmanager
def serving(workspace, *, token=None, **shares):
    app = create_app(workspace, token=token, shares=Shares(**shares))
    with TestClient(app, base_url="http://localhost") as client:
        yield client


def identity(client):
    return client.get("/label").text.split('data-workspace="')[1].split('"')[0]


class Annotator:
    """One open page. `ahead` holds the ids dealt to it."""

    def __init__(self, client, name, mode="queue"):
        self.client, self.name, self.mode = client, name, mode
        self.workspace, self.tab = identity(client), f"tab{next(_gestures)}"
        self.ahead, self.reasons, self.members, self.edition = [], {}, {}, None

    def post(self, path, **body):
        response = self.client.post(path, json={"workspace": self.workspace, **body})
        assert response.status_code == 200, response.text
        return response.json()

    def visit(self, most=32, **hand):
        who = {"tab": self.tab, "annotator": self.name, "mode": self.mode, "edition": self.edition}
        reply = self.post("/api/visit", **who, **hand, ahead=self.ahead, most=most)
        self.edition = reply["edition"]
        self.ahead = reply["order"]
        self.reasons |= {card["id"]: card["reason"] for card in reply["cards"]}
        for strip in reply["strips"].values():
            self.members |= {member["id"]: member for member in strip["members"]}
        return reply

    def gesture(self, answers):
        """What a key press would send, for a mapping from candidate id to answer."""
        return {
            "id": f"g{next(_gestures)}",
            "annotator": self.name,
            "source": "review" if self.mode == "review" else "page",
            "in_run": len(answers) > 1,
            "answers": [
                {
                    "candidate": one,
                    "stamp": self.members[one]["stamp"],
                    "answer": answer,
                    "sampled": self.reasons.get(one) == "random",
                }
                for one, answer in answers.items()
            ],
        }

    def deliver(self, *gestures):
        return self.post("/api/gestures", gestures=gestures)["refused"]

    def answer(self, answers):
        gesture = self.gesture(answers)
        assert self.deliver(gesture) == []
        self.ahead = [one for one in self.ahead if one not in answers]
        return gesture["id"]

    def undo(self, gesture_id):
        self.deliver({"id": gesture_id, "annotator": self.name, "undo": True})

    def last(self):
        return self.client.get("/api/gestures/last", params={"annotator": self.name}).json()
