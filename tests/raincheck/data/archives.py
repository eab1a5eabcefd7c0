"""Small made-up HRRR and MRMS files in real GRIB2, and a loopback server for them."""

import gzip
import re
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from raincheck.data.download import mrms_key
from raincheck.data.fields import load_fields

eccodes = pytest.importorskip("eccodes", reason="the hrrr extra is not installed")

FIELDS = "refc,ltng,ct-pres,retop"
WIND = 'wind = { index = "WIND:10 m above ground", code = "0.2.1", surface = [103, 10] }'
ROWS, COLS = 12, 24
LAMBERT = {
    "gridDefinitionTemplateNumber": 30,
    "shapeOfTheEarth": 6,
    "Nx": COLS,
    "Ny": ROWS,
    "latitudeOfFirstGridPointInDegrees": 38.5,
    "longitudeOfFirstGridPointInDegrees": 262.5,
    "LaDInDegrees": 38.5,
    "LoVInDegrees": 262.5,
    "Latin1InDegrees": 38.5,
    "Latin2InDegrees": 38.5,
    "DxInMetres": 3000,
    "DyInMetres": 3000,
    "scanningMode": 64,
}
LAT_LON = {
    "Ni": 110,
    "Nj": 50,
    "latitudeOfFirstGridPointInDegrees": 38.895,
    "longitudeOfFirstGridPointInDegrees": 262.405,
    "latitudeOfLastGridPointInDegrees": 38.405,
    "longitudeOfLastGridPointInDegrees": 263.495,
    "iDirectionIncrementInDegrees": 0.01,
    "jDirectionIncrementInDegrees": 0.01,
    "scanningMode": 0,
}


def message(
    values, code, run, *, grid=LAMBERT, surface=(1, 0), hour=0, accumulated=0, statistic=None
):
    """`values` are in the file's own row order; NaN goes into a bitmap."""
    discipline, category, number = map(int, code.split("."))
    keys = grid | {"discipline": discipline}
    if accumulated or statistic:
        keys |= {
            "productDefinitionTemplateNumber": 8,
            "typeOfStatisticalProcessing": statistic or 1,
        }
    keys |= {
        "parameterCategory": category,
        "parameterNumber": number,
        "typeOfFirstFixedSurface": surface[0],
        "scaleFactorOfFirstFixedSurface": 0,
        "scaledValueOfFirstFixedSurface": int(surface[1]),
        "dataDate": int(f"{run:%Y%m%d}"),
        "dataTime": run.hour * 100,
        "stepRange": f"{hour - accumulated}-{hour}" if accumulated else str(hour),
        "bitsPerValue": 24,
        "bitmapPresent": int(np.isnan(values).any()),
        "missingValue": 1e20,
    }
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=1e20).ravel())
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def hrrr_file(run, hour):
    """A file and its index. Values follow the valid hour, so that pairing can be checked."""
    valid = (run + timedelta(hours=hour)).hour
    northern = np.arange(ROWS)[:, None] >= ROWS // 2 + np.zeros(COLS)
    values = {
        "refc": np.where(northern, 10.0 + valid, -10.0),
        "ltng": np.full((ROWS, COLS), float(valid if hour else 0)),
        "ct-pres": np.where(northern, 9999.0 + 1000 * valid, np.nan),
        "retop": np.where(northern, 5000.0 + valid, -999.0),
        "temp": np.full((ROWS, COLS), 290.0),
    }
    period = f"{hour} hour fcst" if hour else "anl"
    parts = [
        (f"{f.index}:{period}", message(values[f.name], f.code, run, surface=f.surface, hour=hour))
        for f in load_fields("refc,retop,temp,ltng,ct-pres")
    ]
    span = min(hour, 1)
    options = {"surface": (103, 10), "hour": hour, "accumulated": span, "statistic": 2}
    period = f"{hour - 1}-{hour} hour" if hour else "0-0 day"
    wind = message(2 * values["ltng"], "0.2.1", run, **options)
    parts.append((f"WIND:10 m above ground:{period} max fcst", wind))
    for hours in sorted({hour, 1} if hour else (), reverse=True):
        rain = message(values["ltng"] * hours / 10, "0.1.8", run, hour=hour, accumulated=hours)
        parts.append((f"APCP:surface:{hour - hours}-{hour} hour acc fcst", rain))
    starts = np.cumsum([0, *(len(content) for _, content in parts)])
    index = "".join(f"{n + 1}:{starts[n]}:d={run:%Y%m%d%H}:{p[0]}:\n" for n, p in enumerate(parts))
    return b"".join(content for _, content in parts), index.encode()


def mrms_file(end):
    """As many mm as the hour of the day. No radar sees the eastern 60%, which Pass2 gives as 0."""
    pass2 = "Pass2" in mrms_key(np.datetime64(end, "s"))
    values = np.where(np.arange(110) < 44, float(end.hour), 0 if pass2 else -3) + np.zeros((50, 1))
    return gzip.compress(message(values, "209.6.37" if pass2 else "209.6.9", end, grid=LAT_LON))


def archive(times):
    """Key -> content, for everything that samples at these times need."""
    files = {}
    for time in times:
        for run, hour in ((time, 0), (time - timedelta(hours=1), 1), (time, 3)):
            key = f"hrrr.{run:%Y%m%d}/conus/hrrr.t{run:%H}z.wrfsfcf{hour:02}.grib2"
            files[key], files[f"{key}.idx"] = hrrr_file(run, hour)
    coverage = np.datetime64("2020-10-01T12:00:00").item()
    for end in [coverage, *(time + timedelta(hours=3) for time in times)]:
        files[mrms_key(np.datetime64(end, "s"))] = mrms_file(end)
    return files


@contextmanager
def served(files, tamper=lambda key, status, body: (status, body)):
    """Yields the URL, and the list of (key, range) that it has been asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            key, wanted = self.path[1:], self.headers["Range"]
            asked.append((key, wanted))
            status, body = (200, files[key]) if key in files else (404, b"NoSuchKey")
            if wanted and status == 200:
                first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted).groups()
                status, body = 206, body[int(first) : int(last) + 1 if last else None]
            status, body = tamper(key, status, body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
