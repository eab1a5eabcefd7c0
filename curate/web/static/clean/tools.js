// The pointer on the map: picking echoes, the brush and the lasso.

import { byId } from "../dom.js";
import { mark, RadarMap } from "../map.js";
import { brushed, echoPixels, lassoed, nearestLit } from "./areas.js";

// In pixels of the screen, so that zooming in gives a finer tool.
const BRUSH = 14;
const REACH = { mouse: 10, touch: 22 };
// The surroundings that are shown around a question, in pixels of the picture.
const MARGIN = 60;

export class Tools {
  name = "echo";
  subtracting = false;

  /**
   * `frame()` is the frame on screen, if any. `onPick(pixels, {add, subtract})` and
   * `onStroke(area, {subtract})` change the selection; `onHover` is given a pixel or undefined.
   * `onMove` is called when the map is zoomed or moved.
   */
  constructor({ frame, onPick, onStroke, onHover, onMove }) {
    Object.assign(this, { frame, onPick, onStroke });
    this.map = new RadarMap(byId("map"), {
      onMove,
      onTap: (point, event) => this.#pick(point, event),
      onPress: (point, event) => frame() && this.#drag(point, { subtract: this.subtracting || event.altKey }),
      onHover: (point) => {
        const circle = point ? mark("circle", { cx: point.x, cy: point.y, r: BRUSH * this.map.unit }) : [];
        if (this.name === "brush") this.map.drawing.replaceChildren(...circle);
        onHover(point && frame() && nearestLit(frame(), point, 1.5, this.size));
      },
    });
    this.choose("echo");
  }

  open(series) {
    this.size = series;
    this.map.open(series);
  }

  /** Come close enough to judge these pixels, with their surroundings. */
  lookAt(pixels) {
    const { width, height } = this.size;
    const columns = pixels.map((pixel) => pixel % width).sort();
    const [left, right, top, bottom] = [columns[0], columns.at(-1), pixels[0] / width, pixels.at(-1) / width];
    const zoom = Math.min(width / (right - left + 2 * MARGIN), height / (bottom - top + 2 * MARGIN));
    this.map.lookAt({ x: (left + right) / 2, y: (top + bottom) / 2 }, Math.max(zoom, 1));
  }

  choose(name) {
    this.name = name;
    this.map.drawing.replaceChildren();
    for (const button of document.querySelectorAll("[data-do=tool]")) button.ariaPressed = button.value === name;
  }

  toggleSubtracting() {
    byId("subtract").ariaPressed = this.subtracting = !this.subtracting;
  }

  #pick(point, event) {
    const frame = this.frame();
    if (!frame) return;
    const radius = Math.max((REACH[event.pointerType] ?? REACH.mouse) * this.map.unit, 1);
    const pixel = nearestLit(frame, point, radius, this.size);
    const pixels = pixel === undefined ? new Uint32Array() : echoPixels(frame, frame.echo[pixel]);
    this.onPick(pixels, { add: event.shiftKey, subtract: this.subtracting || event.altKey });
  }

  #drag(start, how) {
    if (this.name === "echo") return undefined;
    const points = [start];
    const brush = (to) => this.onStroke(brushed(points.at(-1), to, BRUSH * this.map.unit, this.size), how);
    const cancel = () => this.map.drawing.replaceChildren();
    return {
      cancel,
      move: (point, moved) => {
        // The first finger of a two-finger zoom must not select anything.
        if (!moved) return;
        if (this.name === "brush") brush(point);
        points.push(point);
        if (this.name === "lasso") this.map.drawing.replaceChildren(...mark("polygon", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") }));
      },
      end: (point) => {
        cancel();
        if (this.name === "brush") brush(point);
        else this.onStroke(lassoed(points, this.size), how);
      },
    };
  }
}
