// The selected echo in each frame that has shown it, and how much of it has been in view.

import { cellsOf, isAmong, isWithin, where } from "./areas.js";
import { ADDED, follow, SUBTRACTED, tracksOf } from "./following.js";

// As many as the server takes in one answer.
const MOST_FRAMES = 120;
const NONE = new Uint32Array();

/**
 * A *part* is the selection in one frame. Its `pixels` are sorted, and `seen` are those of them
 * that have been in view. Only these are ever answered.
 *
 * The selection spreads both ways in time from the frame where it began. Each part is found from
 * its neighbour on that frame's side, by that neighbour's `tracks`, `strokes` and `everything`, and
 * then has its own `corrections` applied. So a correction also changes the parts beyond it.
 */
export class Selection {
  #parts = new Map();
  #first = null;
  /** The part that has been corrected since the parts beyond it were last found. */
  #corrected = null;

  /** Without arguments, nothing is selected. Given `frame.lit` itself, all echo of each frame is. */
  constructor(frame, pixels = NONE) {
    if (!pixels.length) return;
    this.correct(frame, { pixels });
    this.#first.everything = pixels === frame.lit;
  }

  get isEmpty() {
    return !this.#first;
  }

  get isFull() {
    return this.#parts.size >= MOST_FRAMES;
  }

  /** The parts that have any pixel, in time order. Call `update` first if there were corrections. */
  get parts() {
    return this.#inOrder().filter((part) => part.pixels.length);
  }

  /** The part in this frame, which is found by following the echo if there is none yet. */
  in(frame) {
    if (frame.id !== this.#corrected?.frame.id) this.update();
    const known = this.#parts.get(frame.id);
    // A frame whose picture has been replaced has other pixels, which no one has chosen.
    if (known && known.frame.stamp !== frame.stamp) Object.assign(known, { pixels: NONE, seen: NONE, corrections: [] });
    if (known) return Object.assign(known, { frame });
    const part = newPart(frame);
    if (this.isEmpty || this.isFull) return part;
    this.#parts.set(frame.id, part);
    return this.#find(part);
  }

  /** Note that the rectangle `view` of this frame has been on screen. */
  see(frame, view) {
    const part = this.in(frame);
    if (part.seen.length === part.pixels.length) return;
    const [wasSeen, isInView] = [isAmong(part.seen, frame), isWithin(view, frame)];
    part.seen = where(part.pixels, (pixel) => wasSeen(pixel) || isInView(pixel));
  }

  /** Add `pixels` in this frame, or `subtract` them. If `drawn`, they are an area, dry ground and all. */
  correct(frame, correction) {
    if (this.isEmpty) this.#parts.set(frame.id, (this.#first = newPart(frame)));
    const part = this.in(frame);
    if (!this.#parts.has(frame.id)) return;
    part.corrections.push(correction);
    apply(part, correction);
    part.tracks = null;
    keepSeenWithin(part);
    this.#corrected = part;
  }

  /** Carry the latest correction into the frames beyond it. That is too slow for each move of a brush. */
  update() {
    const [from, first] = [this.#corrected?.frame.time, this.#first?.frame.time];
    if (!this.#corrected) return;
    this.#corrected = null;
    const earlier = this.#inOrder().filter(({ frame }) => frame.time < from && from <= first).reverse();
    const later = this.#inOrder().filter(({ frame }) => frame.time > from && from >= first);
    for (const part of [...earlier, ...later]) this.#find(part);
  }

  #inOrder() {
    return [...this.#parts.values()].sort((a, b) => a.frame.time - b.frame.time);
  }

  #find(part) {
    const [{ frame, corrections }, order] = [part, this.#inOrder()];
    const source = order[order.indexOf(part) + Math.sign(this.#first.frame.time - frame.time)];
    const { strokes, everything } = source;
    Object.assign(part, { strokes, everything });
    if (everything) part.pixels = where(frame.lit, (pixel) => strokes?.[pixel] !== SUBTRACTED);
    else Object.assign(part, follow(frame, (source.tracks ??= tracksOf(source.frame, source.pixels, strokes)), strokes));
    for (const correction of corrections) apply(part, correction);
    if (corrections.length) part.tracks = null;
    keepSeenWithin(part);
    return part;
  }
}

function newPart(frame) {
  return { frame, pixels: NONE, seen: NONE, corrections: [], tracks: null, strokes: null, everything: false };
}

function apply(part, { pixels, subtract, drawn }) {
  const { frame } = part;
  const [was, isMeant] = [isAmong(part.pixels, frame), isAmong(pixels, frame)];
  part.pixels = where(frame.lit, (pixel) => (isMeant(pixel) ? !subtract : was(pixel)));
  // An echo that is taken out may travel, so "all but that" cannot be kept up.
  if (subtract && !drawn) part.everything = false;
  if (!drawn && !subtract && !part.strokes) return;
  // Neighbouring parts share their strokes until one of them is corrected.
  const strokes = (part.strokes = part.strokes?.slice() ?? new Uint8Array(frame.levels.length));
  if (drawn) {
    for (const pixel of pixels) strokes[pixel] = subtract ? SUBTRACTED : ADDED;
    return;
  }
  // A clicked echo flickers and shifts, so the click holds for the ground just around it.
  const around = cellsOf(pixels, frame, 1);
  for (let pixel = 0; pixel < strokes.length; pixel += 1) {
    if (around.at(pixel)) strokes[pixel] = subtract ? SUBTRACTED : 0;
  }
}

function keepSeenWithin(part) {
  if (part.seen.length) part.seen = where(part.seen, isAmong(part.pixels, part.frame));
}
