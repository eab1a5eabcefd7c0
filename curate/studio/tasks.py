"""What a Label Studio project and its tasks look like."""

import zlib
from typing import Any

from db.radar.places import Place
from db.support.times import iso

CONFIG = """<View>
  <Header size="4" value="Is the echo in the ring phantom (y) or real rain (n)?"/>
  <Choices name="label" toName="image" choice="single-radio" required="true" showInline="true">
    <Choice value="y" hotkey="y" html="Phantom"/>
    <Choice value="n" hotkey="n" html="Rain"/>
    <Choice value="unsure" hotkey="u" html="Unsure"/>
  </Choices>
  <Image name="image" value="$image" maxWidth="1232px"/>
</View>"""

GUIDE = (
    "<p>Rain travels from frame to frame, in solid patches with stronger cores. Phantom rain stays "
    "put: speckle around the station, a spoke that points at it, or a dot that is always there.</p>"
    "<p>Erasing rain is the costlier mistake. In doubt, answer unsure.</p>"
)


def task_key(series: str, time: int, place: Place, pixels: bytes) -> str:
    """Names a candidate in any workspace that has the same frame. A changed echo is a new task."""
    return f"{series} {iso(time)} {place.row},{place.col},{place.size} {zlib.crc32(pixels):08x}"


def prediction(probability: float, threshold: float, version: str) -> dict[str, Any]:
    """The model's answer as a prediction. Label Studio expects the confidence in it as `score`."""
    phantom = probability >= threshold
    value = {"choices": ["y" if phantom else "n"]}
    return {
        "model_version": version,
        "score": round(probability if phantom else 1 - probability, 4),
        "result": [{"from_name": "label", "to_name": "image", "type": "choices", "value": value}],
    }
