"""Time and peak memory of commands, Python functions and pages, on long archives of real frames.

    python -m tests.benchmarks.scale [--frames N]... [--scratch DIR]

The first size is also given to the plain Pillow and NumPy script beside the sample data, and to the
steps that work on every pixel of every frame.
250,000 frames need about 10 GB of scratch space.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil
from playwright.sync_api import sync_playwright

from db.support.cli import table
from tests.benchmarks.archive import make_archive
from tests.shared import DATA

BIN = Path(sys.executable).parent
BASELINE = DATA.parent / "plain_ingest.py"
# Each page is ready when this is true in the browser.
PAGES = {
    "/": "true",
    "/label?annotator=bench": "document.querySelector('[data-candidate]')?.dataset.candidate",
    "/review?annotator=bench": "true",
    "/clean?annotator=bench": "true",
    "/coverage": "true",
    "/forecast?time=2015-05-20T12:00": "true",
}
FUNCTIONS = {
    "import_pictures again": "curate.import_pictures(workspace, [archive])",
    "workspace_status": "curate.workspace_status(workspace)",
    "build_dataset, cached": (
        "rainsectors.build_dataset(workspace, out, targets='west', unresolved='rain')"
    ),
    "load, one batch": "rainsectors.load(out, 'train').inputs(slice(256))",
}


def tree_megabytes(process):
    """Proportional memory of a process and its workers, so that shared pages count once."""
    try:
        family = [process, *process.children(recursive=True)]
        return sum(one.memory_full_info().pss for one in family) >> 20
    except psutil.Error:
        return 0


def measure(*command):
    """Seconds, peak megabytes and standard output."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=errors)
        sampled = start - 0.2
        while process.poll() is None:
            time.sleep(0.02 if peak else 0.005)
            if time.perf_counter() - sampled > 0.5:
                peak, sampled = max(peak, tree_megabytes(process)), time.perf_counter()
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        if process.returncode:
            raise click.ClickException(f"{command} failed:\n{errors.read()}")
        return seconds, peak, out.read()


def command_steps(scratch, archive, frames, *, whole):
    """Yields names and command lines. Work that is not timed happens between them."""
    build = ("curate", "build-dataset", scratch / "set", "--target", "ottawa")
    lenient = (*build, "--unresolved", "rain")
    yield "import", ("curate", "import", archive)
    yield "build-dataset", lenient
    yield "build-dataset, mean-max", (*lenient, "--recipe", "mean-max")
    yield "build-dataset, mean-max-interior", (*lenient, "--recipe", "mean-max-interior")
    yield "import again", ("curate", "import", archive)
    yield "status", ("curate", "status")
    yield "repair --dry-run", ("curate", "repair", "--dry-run")

    names = sorted(path.name for path in (archive / "good").rglob("*.gif"))
    (scratch / "labels.txt").write_text("".join(f"{name} y\n" for name in names[::10]))
    yield (
        "labels import, a line per 10 frames",
        ("curate", "labels", "import", scratch / "labels.txt"),
    )
    yield "build-dataset after new labels", lenient
    yield "labels export", ("curate", "labels", "export", scratch / "labels.csv")

    make_archive(scratch / "day", 144, first=round(frames * 1.011))
    yield "import one more day", ("curate", "import", scratch / "day")
    yield "build-dataset after that day", lenient
    yield "target add", ("curate", "target", "add", "west", "--pixel", "204,200")
    yield "build-dataset for that target", (*lenient[:4], "west", *lenient[5:])

    yield "verify", ("curate", "verify", scratch / "set")
    yield "labels undo", ("curate", "labels", "undo")
    yield "forget that day", ("curate", "forget", scratch / "day")

    yield "rainsectors train, one epoch", ("rainsectors", "train", scratch / "set", "--epochs", "1")
    week = ("--target", "west", "--from", "2015-05-01", "--to", "2015-05-07")
    yield "rainsectors predict, one week", ("rainsectors", "predict", *week, "--json")
    for name in ("week.nc", "week.zarr"):
        yield f"export {name}", ("curate", "export", scratch / name, "--to", "2015-05-07")
    if whole:
        yield "rainsectors evaluate", ("rainsectors", "evaluate", scratch / "set", "--json")
        yield "build-sequences, first cleaning", ("curate", "build-sequences", scratch / "images")
        nowcast = ("--target", "west", "--unresolved", "rain", "--recipe", "nowcast")
        yield "build-dataset, nowcast", ("curate", "build-dataset", scratch / "winds", *nowcast)
    yield "check", ("curate", "check")
    yield "backup", ("curate", "backup", scratch / "backup")
    shutil.rmtree(scratch / "backup")


def time_function(scratch, archive, call):
    """The call alone, in a process that has opened the workspace and loaded the modules."""
    program = (
        "import sys, time, curate, rainsectors\n"
        "curate.import_pictures, curate.workspace_status, rainsectors.build_dataset\n"
        "workspace, (archive, out) = curate.Workspace(), sys.argv[1:]\n"
        f"start = time.perf_counter(); {call}; print(time.perf_counter() - start)"
    )
    _, peak, out = measure(sys.executable, "-c", program, archive, scratch / "set")
    return float(out), peak


def time_pages():
    """Yields each page's first and second load in Chromium, with the server's memory."""
    command = [BIN / "curate", "serve", "--port", "0"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
        psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            address = server.stdout.readline().split()[1].removesuffix("/")
            page = browser.new_page()
            for path, ready in PAGES.items():
                for visit in ("first visit", "again"):
                    start = time.perf_counter()
                    assert page.goto(address + path).ok
                    page.wait_for_function(f"() => {ready}", timeout=120_000)
                    seconds = time.perf_counter() - start
                    yield f"{path.split('?')[0]}, {visit}", (seconds, tree_megabytes(server))
        finally:
            server.terminate()


def run_size(scratch, frames, *, whole):
    archive = scratch / f"archive-{frames}"
    for name in ("workspace", "day", "set", "images", "winds", "week.zarr"):
        shutil.rmtree(scratch / name, ignore_errors=True)
    os.environ["CURATE_WORKSPACE"] = str(scratch / "workspace")
    for name, (program, *arguments) in command_steps(scratch, archive, frames, whole=whole):
        yield name, measure(BIN / program, *arguments)[:2]
        for earlier in scratch.glob("set.old-*"):
            shutil.rmtree(earlier)
    for name, call in FUNCTIONS.items():
        yield f"Python: {name}", time_function(scratch, archive, call)
    if shutil.which("chromium"):
        yield from time_pages()


def cells(result):
    return (f"{result[0]:.2f}", f"{result[1]:,}") if result else ("", "")


@click.command()
@click.option("--frames", "sizes", type=int, multiple=True, default=[25_000, 250_000])
@click.option("--scratch", type=Path, help="Keeps the archives for the next run.")
def main(sizes, scratch):
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (scratch or Path(temporary)).resolve()
        for frames in sizes:
            if not (scratch / f"archive-{frames}").exists():
                make_archive(scratch / f"archive-{frames}", frames)
        pictures = scratch / f"archive-{sizes[0]}" / "good"
        floor = measure(sys.executable, BASELINE, pictures, "--floor")[0]
        plain = measure(sys.executable, BASELINE, pictures)[0]
        print(f"Plain script: {plain:.1f} s; decoding alone: {floor:.1f} s ({plain / floor:.1f}x)")
        results = [{} for _ in sizes]
        for frames, found in zip(sizes, results, strict=True):
            for name, (seconds, peak) in run_size(scratch, frames, whole=frames == sizes[0]):
                print(f"{frames:,} {name}: {seconds:.2f} s, {peak} MB", file=sys.stderr, flush=True)
                found[name] = seconds, peak
            parts = found["import"], found["build-dataset"]
            found["import and build-dataset"] = sum(p[0] for p in parts), max(p[1] for p in parts)

    header = ["", "x plain", *(f"{n:,} {unit}" for n in sizes for unit in ("s", "MB")), "growth"]
    rows = [
        [
            name,
            f"{plain / seconds:.1f}" if name.startswith(("import", "build")) else "",
            *(cell for found in results for cell in cells(found.get(name))),
            f"{results[-1][name][0] / seconds:.1f}" if name in results[-1] else "",
        ]
        for name, (seconds, _) in results[0].items()
    ]
    print(table(header, rows))


if __name__ == "__main__":
    main()
