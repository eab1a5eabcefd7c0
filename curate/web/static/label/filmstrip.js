// The episode as a row of small pictures, and the choice of which of them a run answers.

import { ANSWERS, byId, element, say, utc } from "../dom.js";

const SMALLEST = 44;
const LARGEST = 84;
const GAP = 2;
const LEAST_SHOWN = 0.6;

export class Filmstrip {
  /** Indices into the strip's members. */
  cursor = 0;
  exceptions = new Set();
  /**
   * Null, or the marked frames {from, to}, in either order. Until it is `closed`, `to` follows the
   * cursor, and `furthest` is the furthest that it has been from `from`.
   */
  part = null;
  #strip = null;
  #seen = new Set();
  #cursorShown = false;
  #layout = null;
  #tiles = [];

  constructor(pictures, { answers, reviewing, onMove }) {
    Object.assign(this, { pictures, answers, reviewing });
    byId("film").addEventListener("click", (event) => {
      const index = this.#tiles.indexOf(event.target.closest(".tile"));
      if (index < 0) return;
      if (event.target.matches(".corner")) return this.except(index);
      // A click sets the part's other end once, so that later clicks are free to pick exceptions.
      if (event.shiftKey || this.part?.closed === false) this.part = { from: this.part?.from ?? this.cursor, to: index, closed: true };
      onMove(index);
    });
    addEventListener("scroll", () => this.refresh(), { passive: true });
    addEventListener("resize", () => this.draw());
  }

  get columns() {
    return this.#layout?.columns ?? 1;
  }

  /** The cursor and all that decides what a run answers, for undo to put back. */
  get marks() {
    return structuredClone({ cursor: this.cursor, exceptions: this.exceptions, part: this.part, seen: this.#seen });
  }

  set marks(marks) {
    ({ exceptions: this.exceptions, part: this.part, seen: this.#seen } = structuredClone(marks));
    this.refresh();
  }

  open(strip, cursor) {
    this.#strip = strip;
    [this.cursor, this.#cursorShown] = [cursor, false];
    this.#seen = new Set();
    this.#layout = null;
    this.exceptions = new Set();
    this.part = null;
    if (!strip) this.refresh();
  }

  moveTo(index) {
    [this.cursor, this.#cursorShown] = [index, false];
    if (!this.part || this.part.closed) return;
    const { from, furthest } = this.part;
    Object.assign(this.part, { to: index, furthest: isBetween(index, from, furthest) ? furthest : index });
  }

  /** The cursor's frame is now in the large pictures. */
  showCursor() {
    this.#cursorShown = true;
    this.draw();
  }

  except(index = this.cursor) {
    if (!this.exceptions.delete(index)) this.exceptions.add(index);
    // Someone who has come back by key to pick an exception did not mean to shorten the part.
    const { part } = this;
    if (part?.closed === false && index === this.cursor && index !== part.furthest) Object.assign(part, { to: part.furthest, closed: true });
    this.refresh();
  }

  togglePart() {
    this.part = this.part ? null : { from: this.cursor, to: this.cursor, furthest: this.cursor, closed: false };
    this.refresh();
  }

  clearMarks() {
    this.exceptions = new Set();
    this.part = null;
    this.refresh();
  }

  arrived(url) {
    if (url === this.#strip?.tiles && !this.#layout) this.draw();
  }

  /**
   * The indices that a run would answer now: only frames that have been on screen.
   * In review they are the disputed ones. Otherwise answers given one by one stand, and so do those
   * of an earlier run, unless a part is marked or nothing else is left.
   */
  run() {
    this.#noteSeen();
    const { members } = this.#strip;
    const within = [...this.#seen].filter((index) => this.#inPart(index)).sort((a, b) => a - b);
    if (this.reviewing) return within.filter((index) => this.answers.of(members[index]).waiting);
    const earlier = (index) => this.answers.of(members[index]).mine;
    const redo = this.part || within.every(earlier);
    return within.filter((index) => this.exceptions.has(index) || !earlier(index) || (redo && earlier(index).inRun));
  }

  draw() {
    if (!this.#strip) return;
    const { members, tiles: url } = this.#strip;
    const [film, canvas, bitmap] = [byId("film"), byId("tiles"), this.pictures.get(url)];
    const box = byId("strip").getBoundingClientRect();
    const { side, columns, rows } = fit(members.length, box.width, floor() - box.top - scrollY - 26);
    const ratio = Math.min(devicePixelRatio, 2);
    const [width, height] = [columns * side, rows * side];
    film.style.cssText = `--side:${side}px;width:${width}px;height:${height}px`;
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    this.#layout = bitmap ? { side, columns } : null;
    if (bitmap) {
      const pen = canvas.getContext("2d");
      pen.scale(ratio, ratio);
      pen.imageSmoothingEnabled = false;
      const [source, inner] = [bitmap.height, side - GAP];
      const radius = (this.#strip.size * 0.71 * inner) / source + 3;
      const rings = new Path2D();
      members.forEach((_, index) => {
        const [x, y] = [(index % columns) * side, Math.floor(index / columns) * side];
        pen.drawImage(bitmap, index * source, 0, source, source, x, y, inner, inner);
        rings.moveTo(x + inner / 2 + radius, y + inner / 2);
        rings.arc(x + inner / 2, y + inner / 2, radius, 0, 2 * Math.PI);
      });
      pen.stroke(rings);
    }
    while (this.#tiles.length < members.length) this.#tiles.push(film.appendChild(newTile()));
    this.refresh();
  }

  refresh() {
    for (const button of byId("run-keys").querySelectorAll("button")) button.disabled = !(this.#strip?.members.length > 1);
    if (!this.#strip) return;
    const { members, frames, before, after } = this.#strip;
    const run = this.run();
    this.#tiles.forEach((tile, index) => {
      const member = members[index];
      if (!member) return (tile.className = "tile spare");
      const { mine, others, waiting } = this.answers.of(member);
      const marks = [
        index === this.cursor && "cursor",
        this.exceptions.has(index) && "exception",
        !this.#inPart(index) && "outside",
        this.reviewing && (waiting ? "disputed" : "undisputed"),
        mine?.answer,
      ];
      tile.className = ["tile", ...marks.filter(Boolean)].join(" ");
      tile.dataset.member = member.id;
      const votes = others.map((vote) => ({ className: vote.answer, title: `${vote.annotator}: ${ANSWERS[vote.answer]}` }));
      tile.title = [`${utc(frames[member.frame].time)}, level ${member.level}`, ...votes.map((vote) => vote.title)].join("\n");
      if (this.reviewing) tile.lastChild.replaceChildren(...votes.map((vote) => element("i", vote)));
    });
    const excepted = run.filter((index) => this.exceptions.has(index)).length;
    say("run-y", `${run.length - excepted} phantom${excepted ? `, ${excepted} rain` : ""}`);
    say("run-n", `${run.length - excepted} rain${excepted ? `, ${excepted} phantom` : ""}`);
    say("run-unsure", `${run.length - excepted} unsure`);
    const disputed = members.filter((member) => this.answers.of(member).waiting).length;
    byId("film").dataset.seen = this.#seen.size;
    const unseen = members.length - this.#seen.size;
    byId("run-note").textContent = [
      `Frame ${before + this.cursor + 1} of ${before + members.length + after} in this episode.`,
      this.reviewing && `A run answers only the outlined frames, which wait for you: ${disputed}.`,
      this.part?.closed === false && "Move to the other end of the part.",
      unseen > 0 && this.#layout && `Scroll to see ${unseen} more.`,
    ].filter(Boolean).join(" ");
  }

  #inPart(index) {
    return !this.part || isBetween(index, this.part.from, this.part.to);
  }

  #noteSeen() {
    if (!this.#layout) return;
    // On a phone, the tile of the frame in the large pictures can be off the screen.
    if (this.#cursorShown) this.#seen.add(this.cursor);
    const { side, columns } = this.#layout;
    const { top } = byId("film").getBoundingClientRect();
    const bottom = floor();
    this.#strip.members.forEach((_, index) => {
      const y = top + Math.floor(index / columns) * side;
      if (Math.min(y + side, bottom) - Math.max(y, 0) >= LEAST_SHOWN * side) this.#seen.add(index);
    });
  }
}

const isBetween = (index, one, other) => (index - one) * (index - other) <= 0;

/** How far down the window the page can be seen. On a phone, the buttons float over its bottom. */
function floor() {
  const keys = byId("keys").getBoundingClientRect();
  return keys.bottom >= innerHeight - 1 && keys.left < 1 ? keys.top : innerHeight;
}

/** The largest tiles of which `count` fit the space, or else the smallest. */
function fit(count, width, height) {
  for (let side = LARGEST; ; side -= 2) {
    const columns = Math.max(Math.min(Math.floor(width / side), count), 1);
    const rows = Math.ceil(count / columns);
    if (rows * side <= height || side <= SMALLEST) return { side, columns, rows };
  }
}

function newTile() {
  const tile = element("div");
  tile.append(element("span", { className: "corner", title: "Exception" }), element("span", { className: "votes" }));
  return tile;
}
