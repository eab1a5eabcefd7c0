"""Pictures to serve, and commands that are always pointed at a loopback server."""

import hashlib
import json
from functools import cache

from click.testing import CliRunner
from sqlalchemy import select

from curate.cli import main
from curate.demo.drawing import draw_frame
from curate.demo.server import RadarServer
from curate.fetch.client import Access
from db import schema
from db.support.times import iso, parse_time, to_seconds
from db.workspace import Workspace
from tests.pictures import START, frame_name, grid


@cache
def picture(number, archive=False):
    """No two numbers up to 40,000 give the same picture."""
    return draw_frame(grid((100 + number // 200, 140 + number % 200, 1, 2)), archive=archive)


def minute_of(text):
    return (to_seconds(parse_time(text)) - START) // 60


def served(minutes, product="DPQPE_RAIN", site="CASFT"):
    """Pictures by name, for these minutes after START."""
    return {frame_name(minute, site, product): picture(minute % 251) for minute in minutes}


def digests(minutes):
    """What `stored` gives when the frames of `served(minutes)` have arrived."""
    return {minute: hashlib.sha256(picture(minute % 251)).digest() for minute in minutes}


def stored(folder):
    """By minute after START, the hash of each frame's file, which must be the recorded one."""
    workspace, found = Workspace(folder), {}
    with workspace.read() as connection:
        for row in connection.execute(select(schema.frames)):
            digest = hashlib.sha256(workspace.full_path(row.path).read_bytes()).digest()
            assert digest == row.sha256
            found[(row.time - START) // 60] = digest
    return found


def outages(folder):
    with Workspace(folder).read() as connection:
        return sorted((t - START) // 60 for t in connection.scalars(select(schema.outages.c.time)))


def period(first, last):
    return "--from", iso(START + 60 * first), "--to", iso(START + 60 * last)


def quick(server, **changes):
    return Access(**{"base_url": server.url, "requests_per_second": 2000, **changes})


def curate(server, folder, command, *arguments, fails=False):
    """The command's JSON object, with what it said on stderr under `stderr`."""
    options = ["--base-url", server.url, "--rate", "2000", "-w", folder, "--json"]
    line = [command, *map(str, options), *map(str, arguments)]
    for flag in ("--rate", "--site", "--product", "--from", "--to"):
        if line.count(flag) > 1:  # A test's own value replaces the usual one.
            del line[line.index(flag) : line.index(flag) + 2]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return {**json.loads(result.stdout or "{}"), "stderr": result.stderr}


def counts(done, *names):
    return tuple(done[name] for name in names)


class Scripted(RadarServer):
    """`script(handler)` may answer a request itself, and then returns True."""

    def __init__(self, frames, script, **options):
        super().__init__(frames, **options)
        self.script, self.paths = script, []

    def handle(self, client):
        self.paths.append(client.path)
        if not self.script(client):
            super().handle(client)


def reply(client, status, body=b"", **headers):
    client.send(status, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return True
