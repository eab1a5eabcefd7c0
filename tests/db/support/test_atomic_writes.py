import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from db.support import atomic_writes
from db.support.atomic_writes import always, holds_all, whole
from db.support.errors import UserError


def put(path, text, *, folder):
    if folder:
        path.mkdir()
    (path / "part" if folder else path).write_text(text)


def write(path, text, *, folder=False, **options):
    with whole(path, **options) as draft:
        put(draft, text, folder=folder)


def contents(parent):
    return {
        one.name: (one / "part" if one.is_dir() else one).read_text() for one in parent.iterdir()
    }


@pytest.mark.parametrize("folder", [False, True])
def test_what_an_output_would_destroy_is_kept_beside_it(tmp_path, capsys, folder):
    for text in ("first", "second", "second", "third"):
        write(tmp_path / "out.csv", text, folder=folder)
    assert contents(tmp_path) == {
        "out.csv": "third",
        "out.old-1.csv": "first",
        "out.old-2.csv": "second",
    }
    assert capsys.readouterr().err.count("The earlier out.csv is kept as") == 2


@pytest.mark.parametrize("folder", [False, True])
def test_a_superseded_output_leaves_no_copy(tmp_path, folder):
    for text in ("first", "second"):
        write(tmp_path / "out", text, folder=folder, supersedes=always)
    assert contents(tmp_path) == {"out": "second"}


def test_a_note_added_to_an_output_folder_survives_the_same_output(tmp_path):
    write(tmp_path / "set", "same", folder=True)
    (tmp_path / "set/notes.txt").write_text("mine")
    write(tmp_path / "set", "same", folder=True)
    assert (tmp_path / "set.old-1/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("folder", [False, True])
def test_a_file_and_a_folder_never_replace_each_other(tmp_path, folder):
    put(tmp_path / "out", "mine", folder=folder)
    with pytest.raises(UserError, match="Choose another name"):
        write(tmp_path / "out", "new", folder=not folder)
    assert contents(tmp_path) == {"out": "mine"}


def interrupt_at(step):
    """A trace function that interrupts before the `step`th line that `whole` runs."""
    steps = count(1)

    def trace(frame, event, _):
        if frame.f_code.co_filename != atomic_writes.__file__:
            return None
        if event == "line" and next(steps) == step:
            raise KeyboardInterrupt
        return trace

    return trace


@pytest.mark.parametrize("supersedes", [holds_all, always])
@pytest.mark.parametrize("folder", [False, True])
def test_an_interrupt_at_any_line_leaves_the_old_output_or_the_new(tmp_path, folder, supersedes):
    outcomes = set()
    for step in count(1):
        parent = tmp_path / str(step)
        write(parent / "out", "old", folder=folder)
        tracer = sys.gettrace()
        sys.settrace(interrupt_at(step))
        try:
            write(parent / "out", "new", folder=folder, supersedes=supersedes)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        write(parent / "next", "")
        found = contents(parent)
        outcomes.add(found["out"])
        assert supersedes is always or list(found.values()).count("old") == 1
    assert outcomes == {"old", "new"}


def test_a_killed_commands_scratch_is_swept_up_and_a_running_ones_is_not(tmp_path):
    program = (
        "import os, pathlib, sys; from db.support.atomic_writes import whole\n"
        "with whole(pathlib.Path(sys.argv[1])) as draft:\n"
        "    draft.write_text('x'); os.kill(os.getpid(), 9)"
    )
    with whole(tmp_path / "running") as draft:
        draft.write_text("slow")
        killed = subprocess.run([sys.executable, "-c", program, tmp_path / "killed"], check=False)
        assert killed.returncode == -signal.SIGKILL
        assert len(list(tmp_path.glob(".partial-*/*"))) == 2
        write(tmp_path / "later", "quick")
    assert contents(tmp_path) == {"running": "slow", "later": "quick"}


def test_a_dataset_stranded_by_the_first_release_is_not_swept_up(tmp_path):
    stranded = tmp_path / ".partial-abc" / "set.old"
    stranded.mkdir(parents=True)
    write(tmp_path / "out", "new")
    assert stranded.exists()


def test_many_threads_write_in_one_folder(tmp_path):
    names = [str(number) for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: write(tmp_path / name, name), names))
    assert contents(tmp_path) == {name: name for name in names}
