"""`curate demo`."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import click

from db.support.cli import json_option, report


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@click.option(
    "--days", type=click.IntRange(4, 25), default=8, show_default=True, help="To simulate."
)
@click.option("--serve", is_flag=True, help="Then show /forecast, with new frames, until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="For --serve.")
@json_option
def demo(folder: str | None, days: int, serve: bool, port: int, as_json: bool) -> None:
    """Run the whole pipeline offline, on a simulated archive, in the new folder DIR.

    \b
    Example:
      curate demo --serve
    """
    from curate.demo.pipeline import run_demo

    done = run_demo(folder, days=days, serve_port=port if serve else None)
    windows = ", ".join(f"{count:,} {split}" for split, count in done.windows.items())
    skill = ", ".join("none" if one is None else f"{one:.2f}" for one in done.brier_skill)
    where = f"-w {shlex.quote(str(done.workspace))}"
    # After `make demo` the commands are not on the PATH.
    tools = "" if shutil.which("curate") else os.path.relpath(Path(sys.argv[0]).parent) + os.sep
    text = f"""
All of this is simulated, pictures and labels alike: it says nothing about real weather.
  Frames     {done.downloaded:,} downloaded through {done.faulty_replies} faulty replies; \
{done.repaired} repaired; {done.unavailable} lost to an outage
  Phantoms   from {done.labels:,} labels, {done.verdicts_right} of {done.verdicts} verdicts \
at the target are right
  Dataset    {windows} windows; the correction changed {done.corrected:,} y-values
  Nowcaster  Brier skill for rain in hours 1 to 5: {skill} ({done.report})

{done.forecast}

Try next:
  {tools}curate serve {where}     then open /forecast, /label and /coverage
  {tools}phantomnet audit {where}
  {tools}curate import FOLDER -w my-radar     with your own pictures; see docs/guides/start.md"""
    report(done, text, as_json=as_json)


commands = [demo]
