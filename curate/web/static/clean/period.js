// The frames that /clean plays, and the timeline under the picture.

import { annotator } from "../annotator.js";
import { ask } from "../api.js";
import { byId, isoMinute, say } from "../dom.js";

/**
 * `frames` are {id, time, twin, answered} in time order, and `at` is the one on screen. `earlier`
 * and `later` are the times of the nearest frames outside the period, or null.
 */
export class Period {
  /** `wanted` has a series and any of `time`, `from` and `to`, as the page's address does. */
  static async fetch(wanted) {
    return Object.assign(new Period(), await ask(`/api/period?${new URLSearchParams({ ...wanted, annotator })}`), { wanted });
  }

  get now() {
    return this.frames[this.at];
  }

  /** The frames around the one on screen, in the order in which to fetch them. */
  near(direction) {
    return [0, 1, -1, 2, 3, 4, 5, 6, -2].map((by) => this.frames[this.at + by * direction]).filter(Boolean);
  }

  open() {
    byId("position").max = this.frames.length - 1;
    [byId("from").value, byId("to").value] = [this.frames[0], this.frames.at(-1)].map(({ time }) => isoMinute(time));
    document.querySelector("[name=series]").value = this.series.name;
    say("twin-name", this.series.twin ?? "Twin").parentNode.hidden = !this.series.twin;
  }

  /** Set the slider, and mark the frames that this person has answered and those with `carried` ids. */
  show(carried) {
    byId("position").value = this.at;
    // Spaces as wide as digits keep the slider's length the same while it is dragged.
    const total = String(this.frames.length);
    say("frame-count", `${String(this.at + 1).padStart(total.length, "\u2007")} of ${total}`);
    const pen = Object.assign(byId("marks"), { width: this.frames.length, height: 1 }).getContext("2d");
    this.frames.forEach(({ id, answered }, index) => {
      pen.fillStyle = carried.has(id) ? "#ffc233" : "#1d9a56";
      if (answered || carried.has(id)) pen.fillRect(index, 0, 1, 1);
    });
  }

  /** Make a reload, or a copy of the address, come back to this frame. */
  keepInAddress(extra) {
    const bounds = Object.entries(this.wanted).filter(([name]) => ["from", "to"].includes(name));
    const address = new URLSearchParams([["series", this.series.name], ["time", isoMinute(this.now.time)], ...bounds]);
    history.replaceState(null, "", `?${address}${extra}`);
  }
}
