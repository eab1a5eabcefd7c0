// The episode as a row of small pictures, and the choice of which of them a run answers.

const SMALLEST = 44;
const LARGEST = 84;
const GAP = 2;
const LEAST_SHOWN = 0.6;

const byId = (id) => document.getElementById(id);

export class Filmstrip {
  /** Indices into the strip's members. `part` is null or {from, to}, in either order. */
  cursor = 0;
  exceptions = new Set();
  part = null;
  #strip = null;
  #seen = new Set();
  #layout = null;
  #tiles = [];

  /** `answerOf(member)` gives this annotator's {answer, inRun}, if there is one. */
  constructor(pictures, { answerOf, onMove }) {
    Object.assign(this, { pictures, answerOf });
    byId("film").addEventListener("click", (event) => {
      const index = this.#tiles.indexOf(event.target.closest(".tile"));
      if (index < 0) return;
      if (event.target.matches(".corner")) return this.except(index);
      if (event.shiftKey) this.part ??= { from: this.cursor, to: index };
      onMove(index);
    });
    addEventListener("scroll", () => this.refresh(), { passive: true });
    addEventListener("resize", () => this.draw());
  }

  get columns() {
    return this.#layout?.columns ?? 1;
  }

  open(strip, cursor) {
    this.#strip = strip;
    this.cursor = cursor;
    this.#seen = new Set();
    this.#layout = null;
    this.exceptions = new Set();
    this.part = null;
  }

  moveTo(index) {
    this.cursor = index;
    if (this.part) this.part.to = index;
  }

  except(index = this.cursor) {
    if (!this.exceptions.delete(index)) this.exceptions.add(index);
    this.refresh();
  }

  togglePart() {
    this.part = this.part ? null : { from: this.cursor, to: this.cursor };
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
   * Answers given one by one stand. Those of an earlier run stand too, unless a part is marked or
   * nothing else is left.
   */
  run() {
    this.#noteSeen();
    const { members } = this.#strip;
    const within = [...this.#seen].filter((index) => this.#inPart(index)).sort((a, b) => a - b);
    const earlier = (index) => this.answerOf(members[index]);
    const redo = this.part || within.every(earlier);
    return within.filter((index) => this.exceptions.has(index) || !earlier(index) || (redo && earlier(index).inRun));
  }

  draw() {
    if (!this.#strip) return;
    const { members, tiles: url } = this.#strip;
    const [film, canvas, bitmap] = [byId("film"), byId("tiles"), this.pictures.get(url)];
    const box = byId("strip").getBoundingClientRect();
    const { side, columns, rows } = fit(members.length, box.width, innerHeight - box.top - scrollY - 26);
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
    if (!this.#strip) return;
    const { members, frames, before, after } = this.#strip;
    const run = this.run();
    for (const button of byId("episode").querySelectorAll("button")) button.disabled = members.length < 2;
    this.#tiles.forEach((tile, index) => {
      const member = members[index];
      if (!member) return (tile.className = "tile spare");
      const marks = [
        index === this.cursor && "cursor",
        this.exceptions.has(index) && "exception",
        !this.#inPart(index) && "outside",
        this.answerOf(member)?.answer,
      ];
      tile.className = ["tile", ...marks.filter(Boolean)].join(" ");
      tile.dataset.member = member.id;
      tile.title = `${new Date(frames[member.frame].time * 1000).toISOString().slice(11, 16)} UTC, level ${member.level}`;
    });
    const excepted = run.filter((index) => this.exceptions.has(index)).length;
    byId("run-y").textContent = `${run.length - excepted} phantom${excepted ? `, ${excepted} rain` : ""}`;
    byId("run-n").textContent = `${run.length - excepted} rain${excepted ? `, ${excepted} phantom` : ""}`;
    const unseen = members.length - this.#seen.size;
    byId("run-note").textContent = [
      `Frame ${before + this.cursor + 1} of ${before + members.length + after} in this episode.`,
      this.part && "Move to the other end of the part.",
      unseen > 0 && this.#layout && `Scroll to see ${unseen} more.`,
    ].filter(Boolean).join(" ");
  }

  #inPart(index) {
    return !this.part || (index - this.part.from) * (index - this.part.to) <= 0;
  }

  #noteSeen() {
    if (!this.#layout) return;
    const { side, columns } = this.#layout;
    const { top } = byId("film").getBoundingClientRect();
    const [keys, runKeys] = [".keys", ".run-keys"].map((name) => document.querySelector(name).getBoundingClientRect());
    // On a phone, the buttons float over the top and bottom of the filmstrip.
    const [ceiling, floor] = [Math.max(runKeys.bottom, 0), keys.bottom >= innerHeight - 1 ? keys.top : innerHeight];
    this.#strip.members.forEach((_, index) => {
      const y = top + Math.floor(index / columns) * side;
      if (Math.min(y + side, floor) - Math.max(y, ceiling) >= LEAST_SHOWN * side) this.#seen.add(index);
    });
  }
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
  const tile = document.createElement("div");
  tile.append(Object.assign(document.createElement("span"), { className: "corner", title: "Exception" }));
  return tile;
}
