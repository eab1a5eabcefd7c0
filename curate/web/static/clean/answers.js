// Answers for regions: what is sent, and what they do to the frames meanwhile.
//
// An answer has a part for each frame: {frame, pixels, answer}, where `pixels` are sorted.

import { ANSWERS, count, counted, utc } from "../dom.js";
import { LABELLED, MINE, NOT_JUDGED, OTHERS_N, OTHERS_UNSURE, OTHERS_Y, peoplesAnswer, REMOVED, SAID } from "./frames.js";

/** The parts for “right as shown”: phantom for the removed pixels, and rain for the others. */
export function asShown(frame, pixels) {
  return [["y", REMOVED], ["n", 0]]
    .map(([answer, bit]) => ({ frame, answer, pixels: pixels.filter((pixel) => (frame.state[pixel] & REMOVED) === bit) }))
    .filter((part) => part.pixels.length);
}

export function describe(parts, { confirming }) {
  const { time } = parts[0].frame;
  if (confirming) return `“right as shown” at ${utc(time)} (${parts.map((part) => `${count(part.pixels.length)} ${ANSWERS[part.answer]}`).join(", ")})`;
  const pixels = counted(parts.reduce((sum, part) => sum + part.pixels.length, 0), "pixel");
  return `“${ANSWERS[parts[0].answer]}” for ${pixels} ${parts.length > 1 ? `in ${parts.length} frames` : `at ${utc(time)}`}`;
}

/** A part with its pixels' states `before` and `after`, as far as can be told without the server. */
export function withStates(part) {
  const before = Uint8Array.from(part.pixels, (pixel) => part.frame.state[pixel]);
  const after = before.map((state) => {
    const mine = (state & ~MINE) | SAID[part.answer];
    // Against other people's answers, only the server can tell which side has the majority.
    if (part.answer === "unsure" || peoplesAnswer(mine) === "disputed") return mine;
    return (mine & ~(REMOVED | NOT_JUDGED)) | LABELLED | (part.answer === "y" ? REMOVED : 0);
  });
  return { ...part, before, after };
}

/** What to add to the confirmation of an answer that goes against someone else's. */
export function describeDisagreement(parts) {
  const against = parts.reduce((sum, { after }) => sum + after.filter((state) => peoplesAnswer(state) === "disputed").length, 0);
  return against ? ` Someone else said the opposite for ${count(against)}: the majority decides, and a tie waits in Review.` : "";
}

/** A part from `withStates`, as the server takes it: see `RegionAnswer` in clean/answers.py. */
export function toRegion({ frame, pixels, answer, before }, { reviewing, sampled }) {
  const watched = reviewing ? MINE | OTHERS_Y | OTHERS_N | OTHERS_UNSURE : MINE;
  const seen = before.reduce((sum, state) => sum + (state & watched), 0);
  return { frame: frame.id, stamp: frame.stamp, answer, runs: toRuns(frame, pixels), seen, sampled };
}

/** The lengths of the runs of a frame's lit pixels that are in turn left out of `pixels` and in them. */
function toRuns({ lit }, pixels) {
  const runs = [0];
  let next = 0;
  for (const pixel of lit) {
    const taken = pixel === pixels[next];
    if (taken) next += 1;
    if (taken === (runs.length % 2 === 0)) runs[runs.length - 1] += 1;
    else runs.push(1);
  }
  return runs;
}

export function fromRuns({ lit }, runs) {
  const taken = new Uint8Array(lit.length);
  runs.reduce((start, length, index) => (taken.fill(index % 2, start, start + length), start + length), 0);
  return lit.filter((_, index) => taken[index]);
}
