// A cache of frames as arrays, which also shows the answers that the server does not have yet.
//
// A frame has a value for each pixel of the map, row by row, in `echo`, `levels`, `state`,
// `percent` and `traits`, and `lit` lists the pixels with echo. curate/web/clean/frames.py makes them.

import { annotator } from "../annotator.js";
import { explain, pause, request, RETRY_MS } from "../api.js";

export const HIDDEN = 255;
export const NO_PERCENT = 255;
// The bits of `state`. MINE holds this person's answer as one of the values of SAID.
export const [MINE, OTHERS_Y, OTHERS_N, OTHERS_UNSURE, REMOVED, LABELLED, NOT_JUDGED] = [3, 4, 8, 16, 32, 64, 128];
export const SAID = { y: 1, n: 2, unsure: 3 };
// The bits of `traits`. DISPUTED is set only in review, where the pixel waits for this person.
export const [SOLID, DISPUTED] = [1, 2];

const CONNECTIONS = 2;
const MOST_KEPT = 60;

/** What people have said of a pixel: y, n, disputed if both, unsure, or none. */
export function peoplesAnswer(state) {
  const said = (answer, others) => (state & MINE) === SAID[answer] || state & others;
  const [y, n] = [said("y", OTHERS_Y), said("n", OTHERS_N)];
  return y && n ? "disputed" : y ? "y" : n ? "n" : said("unsure", OTHERS_UNSURE) ? "unsure" : "none";
}

export class Frames {
  /** Why the last fetch failed; empty if it did not. */
  trouble = "";
  #kept = new Map();
  #patches = new Map();
  #busy = new Set();
  #wanted = [];
  #size = null;
  #age = 0;

  /** `onChange` is called with the id of each frame that arrives or fails to. */
  constructor(outbox, onChange, { review = false } = {}) {
    Object.assign(this, { outbox, onChange, review });
  }

  get(id) {
    return this.#kept.get(id);
  }

  /** Say which frames of this series to fetch, by id and the most urgent first. */
  want(ids, { width, height, rates }) {
    [this.#wanted, this.#size] = [ids, { width, height, levelCount: rates.length }];
    this.#work();
  }

  /** Fetch each frame again when it is wanted. Until it arrives, the old copy is shown. */
  expire() {
    this.#age += 1;
    this.#work();
  }

  /** Show new `states` at once in this copy of a frame and in the latest, until the server has them. */
  patch(frame, pixels, states) {
    this.#patches.set(frame.id, [...(this.#patches.get(frame.id) ?? []), { pixels, states }]);
    for (const copy of new Set([frame, this.get(frame.id) ?? frame])) apply(copy, [{ pixels, states }]);
  }

  #work() {
    for (const id of this.#wanted) {
      if (this.#busy.size < CONNECTIONS && !this.#busy.has(id) && this.#kept.get(id)?.age !== this.#age) this.#fetch(id);
    }
  }

  async #fetch(id) {
    this.#busy.add(id);
    const [age, size, delivered] = [this.#age, this.#size, this.outbox.gestures.length ? 0 : this.#patches.get(id)?.length];
    try {
      const response = await request(`/api/frames/${id}?${new URLSearchParams({ annotator, review: this.review })}`);
      const frame = { id, age, ...size, ...unpack(await response.arrayBuffer(), size.width * size.height) };
      this.#patches.get(id)?.splice(0, delivered ?? 0);
      apply(frame, this.#patches.get(id) ?? []);
      this.#kept.delete(id);
      this.#kept.set(id, frame);
      if (this.#kept.size > MOST_KEPT) this.#kept.delete([...this.#kept.keys()].find((one) => !this.#wanted.includes(one)));
      this.trouble = "";
    } catch (error) {
      this.trouble = explain(error);
    }
    this.onChange(id);
    if (this.trouble) await pause(RETRY_MS);
    this.#busy.delete(id);
    this.#work();
  }
}

function unpack(buffer, size) {
  const [levels, state, percent, traits] = [2, 3, 4, 5].map((plane) => new Uint8Array(buffer, plane * size, size));
  const facts = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 6 * size)));
  const lit = new Uint32Array(facts.litCount);
  for (let pixel = 0, next = 0; pixel < size; pixel += 1) {
    if (levels[pixel] && levels[pixel] !== HIDDEN) lit[next++] = pixel;
  }
  return { ...facts, echo: new Uint16Array(buffer, 0, size), levels, state, percent, traits, lit };
}

function apply(frame, patches) {
  for (const { pixels, states } of patches) pixels.forEach((pixel, index) => (frame.state[pixel] = states[index]));
}
