// The selected echo, and how it follows that echo into the frames around.
//
// In each frame a selection is a sorted list of lit pixels. It is fixed when it is first drawn
// there, so what is answered is what was seen.

const CELL = 4;
const DRIFT_CELLS = 2;
const MOST_FRAMES = 120;
const [ADDED, SUBTRACTED] = [1, 2];

export class Selection {
  /** By frame id: {frame, pixels, echoes, seen}. `echoes` are the pixels before brush and lasso. */
  #parts = new Map();
  #latest = new Uint32Array();
  #everything = false;
  #strokes = null;

  constructor({ width, height }) {
    Object.assign(this, { width, height });
  }

  get isEmpty() {
    return !this.#parts.size;
  }

  /** The parts with any pixel that have been on screen for long enough. */
  get seen() {
    return [...this.#parts.values()].filter((part) => part.seen && part.pixels.length).slice(0, MOST_FRAMES);
  }

  /** The part in this frame, which is found by following the echo if there is none yet. */
  in(frame) {
    const known = this.#parts.get(frame.id);
    if (known?.frame.stamp === frame.stamp) {
      known.frame = frame;
      if (known.echoes.length) this.#latest = known.echoes;
      return known;
    }
    if (this.isEmpty || this.#parts.size >= MOST_FRAMES) return { frame, pixels: new Uint32Array() };
    return this.#set(frame, this.#everything ? frame.lit : this.#follow(frame));
  }

  take(frame, pixels) {
    this.#everything = pixels === frame.lit;
    this.#set(frame, pixels);
    return this;
  }

  /** Add these pixels in this frame, or take them out. */
  change(frame, pixels, { subtract }) {
    const chosen = new Uint8Array(frame.levels.length);
    for (const pixel of this.in(frame).echoes ?? []) chosen[pixel] = 1;
    for (const pixel of pixels) {
      chosen[pixel] = Number(!subtract);
      if (this.#strokes) this.#strokes[pixel] = 0;
    }
    this.#everything = false;
    this.#set(frame, frame.lit.filter((pixel) => chosen[pixel]));
  }

  /** Add or take out an area, given as all its pixels. It stays in place in frames still to come. */
  stroke(frame, area, { subtract }) {
    this.#strokes ??= new Uint8Array(frame.levels.length);
    const { echoes = new Uint32Array() } = this.in(frame);
    for (const pixel of area) this.#strokes[pixel] = subtract ? SUBTRACTED : ADDED;
    this.#set(frame, echoes);
  }

  #set(frame, echoes) {
    let pixels = echoes;
    if (this.#strokes) {
      const chosen = this.#strokes.slice();
      for (const pixel of echoes) chosen[pixel] ||= ADDED;
      pixels = frame.lit.filter((pixel) => chosen[pixel] === ADDED);
    }
    if (echoes.length) this.#latest = echoes;
    const part = { frame, pixels, echoes, seen: this.#parts.get(frame.id)?.seen ?? false };
    this.#parts.set(frame.id, part);
    return part;
  }

  /** The echoes that lie mostly where the last selected ones were, allowing for some drift. */
  #follow({ lit, echo }) {
    const { has } = cellsOf(this.#latest, this, DRIFT_CELLS);
    const balance = new Int32Array(1 << 16);
    for (const pixel of lit) balance[echo[pixel]] += has(pixel) ? 1 : -1;
    return lit.filter((pixel) => balance[echo[pixel]] > 0);
  }
}

/** The squares of CELL pixels that hold any of `pixels`, or lie within `reach` squares of one. */
export function cellsOf(pixels, { width, height }, reach = 0) {
  const [across, down] = [Math.ceil(width / CELL), Math.ceil(height / CELL)];
  const cellOf = (pixel) => Math.floor(pixel / width / CELL) * across + Math.floor((pixel % width) / CELL);
  const own = new Uint8Array(across * down);
  for (const pixel of pixels) own[cellOf(pixel)] = 1;
  const cells = own.slice();
  for (let cell = 0; reach && cell < own.length; cell += 1) {
    if (!own[cell]) continue;
    const [x, y] = [cell % across, Math.floor(cell / across)];
    for (let row = Math.max(y - reach, 0); row <= Math.min(y + reach, down - 1); row += 1) {
      cells.fill(1, row * across + Math.max(x - reach, 0), row * across + Math.min(x + reach + 1, across));
    }
  }
  return { cells, across, side: CELL, has: (pixel) => cells[cellOf(pixel)] };
}

export function echoPixels(frame, number) {
  return frame.lit.filter((pixel) => frame.echo[pixel] === number);
}

/** The numbers of a frame's echoes, the largest first. */
export function echoesBySize({ lit, echo }) {
  const sizes = new Map();
  for (const pixel of lit) sizes.set(echo[pixel], (sizes.get(echo[pixel]) ?? 0) + 1);
  return [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a));
}

/** The pixels whose middles lie within `radius` of the line between two points. */
export function brushed(from, to, radius, size) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  return pixelsAround([from, to], radius, size, (x, y) => {
    const along = Math.min(Math.max(((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy || 1), 0), 1);
    return Math.hypot(x - from.x - along * dx, y - from.y - along * dy) <= radius;
  });
}

/** The pixels whose middles lie inside the polygon through these points. */
export function lassoed(points, size) {
  let [row, crossings] = [null, []];
  return pixelsAround(points, 0, size, (x, y) => {
    if (y !== row) {
      row = y;
      crossings = points.flatMap((from, index) => {
        const to = points.at(index - 1);
        return from.y > y === to.y > y ? [] : [from.x + ((y - from.y) * (to.x - from.x)) / (to.y - from.y)];
      });
    }
    return crossings.reduce((inside, crossing) => inside !== crossing < x, false);
  });
}

/** The lit pixel nearest to a point, if there is one within `radius`: speckle is hard to hit. */
export function nearestLit(frame, point, radius, size) {
  const away = (pixel) => Math.hypot((pixel % size.width) + 0.5 - point.x, Math.floor(pixel / size.width) + 0.5 - point.y);
  return brushed(point, point, radius, size).filter((pixel) => frame.echo[pixel]).sort((a, b) => away(a) - away(b))[0];
}

function pixelsAround(points, margin, { width, height }, isInside) {
  const span = (values, end) => [Math.max(Math.floor(Math.min(...values) - margin), 0), Math.min(Math.max(...values) + margin, end)];
  const [[left, right], [top, bottom]] = [span(points.map(({ x }) => x), width), span(points.map(({ y }) => y), height)];
  const pixels = [];
  for (let y = top; y < bottom; y += 1) {
    for (let x = left; x < right; x += 1) {
      if (isInside(x + 0.5, y + 0.5)) pixels.push(y * width + x);
    }
  }
  return pixels;
}
