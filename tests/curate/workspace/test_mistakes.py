"""Random work with mistakes in it, beside the same work without them.

Mistakes stay uncorrected while other commands run. Whenever none is left, the two workspaces must
give the same exports and datasets. After each change of profile, and every few steps, one Zarr
store is exported to again and must equal a fresh one.

For a long run: MISTAKE_SEEDS=300 pytest THIS_FILE.
"""

import os
import random
import re
import shutil
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count, product

import pytest

import curate
import rainsectors
from curate.labels.history import label_history, rename_annotator, undo_labels
from curate.workspace.backup import back_up, restore_backup
from curate.workspace.forgetting import forget_pictures
from curate.workspace.targets import add_target, list_targets, move_target, remove_target
from db.store.files.integrity import count_stored_labels
from db.support.errors import UserError
from db.support.times import iso
from db.workspace import Workspace
from tests.curate.exports.kit import contents
from tests.curate.workspace.sites import (
    COLOURS,
    bring_in,
    showers,
    stored_frames,
    write_pictures,
    write_profile,
)
from tests.pictures import START

STEPS = 30
SERIES = ["EAST/RAW", "EAST/CLEAN", "WEST/RAW"]
PIXELS = [(8, 8), (20, 28), (32, 12)]
PEOPLE = ["ann", "bo", "cy"]
# The first folder of a series is enough for a dataset, and the second overlaps it.
MINUTES = [range(0, 400, 10), range(380, 440, 10)]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """By folder: its right series, and the levels of each of its files."""
    root, seeds, folders = tmp_path_factory.mktemp("archive"), count(), {}
    for series, minutes in product(SERIES, MINUTES):
        folder = root / f"{series.replace('/', '-')}-{minutes[0]}"
        frames = {minute: showers(next(seeds)) for minute in minutes}
        folders[folder] = (
            series,
            dict(zip(write_pictures(folder, frames), frames.values(), strict=True)),
        )
    return folders


class Work:
    """`messy` gets every command and `clean` only the right ones.

    `open` holds the correction of each mistake that stands, by the thing that it concerns. A step
    that does not apply at the moment returns False.
    """

    def __init__(self, root, archive, seed):
        self.root, self.archive, self.rng = root, archive, random.Random(seed)
        self.messy, self.clean = (
            Workspace(root / name, create=True) for name in ("messy", "clean")
        )
        self.profile = write_profile(root / "right.toml")
        self.wrong_profiles = [
            write_profile(root / "boxed.toml", hide="{ rows = [0, 23], cols = [0, 23] }"),
            write_profile(root / "swapped.toml", colours=COLOURS[:0:-1]),
            write_profile(root / "tenfold.toml", rates=(1, 10, 20, 80)),
            write_profile(root / "moved.toml", east_lat=44.0),
        ]
        self.imported, self.open, self.numbers = set(), {}, count(1)
        self.answers, self.compared, self.store_begins = 0, Counter(), None
        self.bring(next(iter(archive)))
        self.both(add_target, "home", site="EAST", pixel=PIXELS[0])

    def both(self, command, *arguments, **options):
        for workspace in (self.messy, self.clean):
            command(workspace, *arguments, **options)

    def pick(self, things):
        free = [thing for thing in sorted(things) if thing not in self.open]
        return self.rng.choice(free) if free else None

    def bring(self, folder):
        self.both(bring_in, folder, self.archive[folder][0], self.profile)
        self.imported.add(folder)

    def label_file(self, folder):
        lines = ["file,row,col,size,label,annotator,given_at"]
        for path, levels in self.rng.sample(sorted(self.archive[folder][1].items()), 4):
            for row, col in (pixel for pixel in PIXELS if levels[pixel]):
                who, said = self.rng.choice(PEOPLE), self.rng.choice("yn")
                lines.append(f"{path},{row},{col},2,{said},{who},{iso(START + next(self.numbers))}")
        path = self.root / f"labels-{next(self.numbers)}.csv"
        path.write_text("\n".join(lines))
        return path if len(lines) > 1 else None

    def labellable(self):
        """A folder that is on record, if in the wrong series, and is decoded rightly."""
        folders = [one for one in sorted(self.imported) if ("forgotten", one) not in self.open]
        if "profile" in self.open or not folders:
            return None
        return self.label_file(self.rng.choice(folders))

    def target(self):
        """One of the right workspace's, at a site that has all its frames in place."""
        if any(thing in self.open for thing in ("targets", "profile", *self.archive)):
            return None
        return self.rng.choice([*list_targets(self.clean), None])

    # The right commands.

    def import_folder(self):
        folder = self.pick(self.archive)
        return folder and self.bring(folder) is None

    def import_labels(self):
        path = self.labellable()
        return path and self.both(curate.import_labels, path) is None

    def rename(self):
        old, new = self.rng.sample(PEOPLE, 2)
        if "labels" in self.open or any(isinstance(thing, tuple) for thing in self.open):
            return False
        with suppress(UserError):  # They have given no answer yet.
            rename_annotator(self.clean, old, new)
            rename_annotator(self.messy, old, new)
        return True

    def change_target(self):
        target, pixel = self.target(), self.rng.choice(PIXELS)
        if target and self.rng.random() < 0.5:
            self.both(move_target, target.name, pixel=pixel)
        elif target:
            self.both(add_target, f"place{next(self.numbers)}", site=target.site, pixel=pixel)
        return target

    # The mistakes.

    def import_wrongly(self):
        if not (folder := self.pick(self.archive)):
            return False
        wrong = self.rng.choice(
            [one for one in [*SERIES, "WEST/CLEAN"] if one != self.archive[folder][0]]
        )
        bring_in(self.messy, folder, wrong, self.profile)
        forget = folder not in self.imported and self.rng.random() < 0.5
        self.open[folder] = (
            partial(forget_pictures, self.messy, folder) if forget else partial(self.bring, folder)
        )
        return True

    def import_by_wrong_profile(self):
        if (
            "profile" in self.open
            or "targets" in self.open
            or not (folder := self.pick(self.imported))
        ):
            return False
        bring_in(self.messy, folder, self.archive[folder][0], self.rng.choice(self.wrong_profiles))
        self.open[folder] = self.open["profile"] = partial(self.bring, folder)
        return True

    def forget_wrongly(self):
        if not (folder := self.pick(self.imported)):
            return False
        forget_pictures(self.messy, folder)
        undo = partial(forget_pictures, self.messy, folder, undo=True)
        correction = self.rng.choice([undo, partial(self.bring, folder)])
        self.open[folder] = self.open["forgotten", folder] = correction
        return True

    def label_wrongly(self):
        before = len(label_history(self.messy))
        if "labels" in self.open:
            return False
        if self.rng.random() < 0.3:
            with suppress(UserError):
                rename_annotator(self.messy, *self.rng.sample(PEOPLE, 2))
        elif path := self.labellable():
            curate.import_labels(self.messy, path)
        if len(label_history(self.messy)) > before:
            self.open["labels"] = partial(undo_labels, self.messy, before + 1)
        return "labels" in self.open

    def change_target_wrongly(self):
        if not (target := self.target()):
            return False
        name, site, right, wrong = target.name, target.site, (target.row, target.col), (36, 36)
        mistake, correction = self.rng.choice(
            [
                (
                    partial(add_target, name="oops", site=site, pixel=wrong),
                    partial(remove_target, name="oops"),
                ),
                (
                    partial(move_target, name=name, pixel=wrong),
                    partial(move_target, name=name, pixel=right),
                ),
                (
                    partial(remove_target, name=name),
                    partial(add_target, name=name, site=site, pixel=right),
                ),
            ]
        )
        mistake(self.messy)
        self.open["targets"] = partial(correction, self.messy)
        return True

    def err_and_restore(self):
        backup, before = back_up(self.messy), dict(self.open)
        for mistake in self.rng.sample(self.MISTAKES, 3):
            mistake(self)
        held = self.stored_answers(self.messy)
        kept = restore_backup(backup, self.messy).kept
        assert self.stored_answers(Workspace(kept)) == held
        self.open = before
        return True

    RIGHT = (import_folder, import_labels, import_labels, rename, change_target)
    MISTAKES = (
        import_wrongly,
        import_wrongly,
        import_by_wrong_profile,
        forget_wrongly,
        label_wrongly,
        change_target_wrongly,
    )

    def correct(self):
        # A target can be put back only on a site that has its frames.
        blocked = len(self.open) > 1
        things = [thing for thing in self.open if thing != "targets" or not blocked]
        if not things:
            return False
        correction = self.open[self.rng.choice(things)]
        correction()
        self.open = {thing: other for thing, other in self.open.items() if other is not correction}
        if not self.open:
            self.compare()
        return True

    def stored_answers(self, workspace):
        with workspace.read() as connection:
            return count_stored_labels(connection)

    def outputs(self, workspace):
        folder = self.root / f"out-{next(self.numbers)}"
        status = curate.workspace_status(workspace)
        curate.export_labels(workspace, folder / "labels.csv")
        series = status.series[self.compared["rounds"] % len(status.series)]
        curate.export_netcdf(workspace, folder / "rain.nc", series=series.name)
        if series.targets and series.frames >= len(MINUTES[0]):
            options = {"targets": series.targets, "train": "2024", "unresolved": "rain"}
            rainsectors.build_dataset(workspace, folder / "set", series=series.name, **options)
        files = {
            str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }
        # A row's id names the workspace's own record of the label, so no other has the same.
        files["labels.csv"] = re.sub(rb",id[0-9a-f]{8}-", b",", files["labels.csv"])
        return {"frames": stored_frames(workspace), "targets": list_targets(workspace), **files}

    def compare(self):
        messy, clean = self.outputs(self.messy), self.outputs(self.clean)
        assert [name for name in messy | clean if messy.get(name) != clean.get(name)] == []
        assert curate.check_workspace(self.messy).ok
        self.compared.update(rounds=1, datasets="set/train.npy" in clean)

    def export_to_the_store(self):
        """At times from the last frame only, as a nightly job would."""
        minutes = list(stored_frames(self.messy).get(SERIES[0], ()))
        if not minutes:
            return
        store, fresh = self.root / "rain.zarr", self.root / "fresh.zarr"
        since = None
        if self.store_begins == minutes[0] and self.rng.random() < 0.5:
            since = iso(START + 60 * minutes[-1])
        done = curate.export_zarr(self.messy, store, series=SERIES[0], start=since)
        curate.export_zarr(self.messy, fresh, series=SERIES[0])
        assert contents(store) == contents(fresh)
        shutil.rmtree(fresh)
        self.store_begins = minutes[0]
        self.compared.update(["rewritten" if done.written == done.frames else "kept"])

    def run(self, steps):
        choices = [*self.RIGHT, *self.MISTAKES, Work.err_and_restore, *[Work.correct] * 6]
        while steps or self.open:
            step = self.rng.choice(choices) if steps else Work.correct
            edited = "profile" in self.open
            if step(self):
                print(step.__name__, list(self.open))  # Shown if the test fails.
                steps = max(steps - 1, 0)
                before, self.answers = self.answers, self.stored_answers(self.messy)
                assert self.answers >= before
                if edited != ("profile" in self.open) or steps % 4 == 1:
                    self.export_to_the_store()
        self.compare()


@pytest.mark.parametrize("seed", range(int(os.environ.get("MISTAKE_SEEDS", "2"))))
def test_a_corrected_mistake_leaves_no_trace_and_no_answer_is_lost(tmp_path, archive, seed):
    work = Work(tmp_path, archive, seed)
    work.run(STEPS)
    assert work.compared["datasets"] and work.compared["kept"] and work.compared["rewritten"] > 1
