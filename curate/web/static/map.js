// A radar picture that can be zoomed and moved, with marks on it. Points are {x, y} in its pixels.

const MOST_ZOOM = 16;
const TAP_PIXELS = 6;
const RING_KM = 50;
const LONGEST_SCALE_PIXELS = 120;
const SVG = "http://www.w3.org/2000/svg";

export function shape(tag, attributes) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** A white line on a dark one, which shows on any map. */
export function mark(tag, attributes) {
  return [shape(tag, { ...attributes, class: "under" }), shape(tag, attributes)];
}

export class RadarMap {
  zoom = 1;
  #series = null;
  #middle = { x: 0, y: 0 };
  #scale = 1;
  #pointers = new Map();
  #press = null;
  #kmScale = Object.assign(document.createElement("span"), { className: "km-scale", hidden: true });

  /**
   * `onPress(point, event)` may take a drag for itself by returning {move, end, cancel}. Otherwise
   * a drag moves the map, and a press without one calls `onTap`. `onHover` is given null on leaving.
   * `onMove` is called when another part of the picture may be in view.
   */
  constructor(node, { onPress, onTap, onHover, onMove }) {
    Object.assign(this, { node, onPress, onTap, onHover, onMove, sheet: node.querySelector(".sheet") });
    [this.marks, this.drawing] = [shape("g", {}), shape("g", {})];
    node.querySelector("svg").append(this.marks, this.drawing);
    node.append(this.#kmScale);
    node.addEventListener("pointerdown", (event) => this.#down(event));
    node.addEventListener("pointermove", (event) => this.#move(event));
    for (const kind of ["pointerup", "pointercancel"]) node.addEventListener(kind, (event) => this.#up(event));
    // Otherwise Chromium takes a quick stroke for a fling, and spends the next tap on stopping it.
    node.addEventListener("touchmove", (event) => event.preventDefault());
    node.addEventListener("pointerleave", () => onHover(null));
    node.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY / 400), this.#pointOf(event));
    });
    new ResizeObserver(() => this.#series && this.#place()).observe(node);
  }

  /** Picture pixels for each pixel of the screen. */
  get unit() {
    return 1 / this.#scale;
  }

  /** The rectangle of the picture that can be seen, with the map's zoom and the page's scrolling. */
  get inView() {
    const box = this.node.getBoundingClientRect();
    const from = this.#pointOf({ clientX: Math.max(box.left, 0), clientY: Math.max(box.top, 0) });
    const to = this.#pointOf({ clientX: Math.min(box.right, innerWidth), clientY: Math.min(box.bottom, innerHeight) });
    return { left: from.x, top: from.y, right: to.x, bottom: to.y };
  }

  /** Show a series' station, range rings and targets. The view stays while the size does. */
  open(series) {
    const { width, height } = series;
    if (width !== this.#series?.width || height !== this.#series.height) {
      Object.assign(this.sheet.style, { width: `${width}px`, height: `${height}px` });
      this.sheet.querySelector("svg").setAttribute("viewBox", `0 0 ${width} ${height}`);
      for (const canvas of this.sheet.querySelectorAll("canvas")) Object.assign(canvas, { width, height });
      [this.zoom, this.#middle] = [1, { x: width / 2, y: height / 2 }];
    }
    this.#series = series;
    this.#place();
  }

  zoomBy(factor, about = this.#middle) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    const kept = this.zoom / zoom;
    this.lookAt({ x: about.x + (this.#middle.x - about.x) * kept, y: about.y + (this.#middle.y - about.y) * kept }, zoom);
  }

  lookAt(middle, zoom = this.zoom) {
    [this.#middle, this.zoom] = [middle, zoom];
    this.#place();
  }

  /** The middle of a place, which is given in the whole picture. */
  middleOf({ row, col, size }) {
    return { x: col - this.#series.left + size / 2, y: row - this.#series.top + size / 2 };
  }

  #place() {
    const { width, height } = this.#series;
    const [across, down] = [this.node.clientWidth, this.node.clientHeight];
    const scale = (this.#scale = this.zoom * Math.min(across / width, down / height));
    const within = (middle, whole, seen) => (seen >= whole ? whole / 2 : Math.min(Math.max(middle, seen / 2), whole - seen / 2));
    const { x, y } = (this.#middle = { x: within(this.#middle.x, width, across / scale), y: within(this.#middle.y, height, down / scale) });
    this.sheet.style.transform = `translate(${across / 2 - x * scale}px, ${down / 2 - y * scale}px) scale(${scale})`;
    this.sheet.style.setProperty("--unit", this.unit);
    this.sheet.classList.toggle("reduced", scale * devicePixelRatio < 1);
    this.marks.replaceChildren(...this.#station(), ...this.#series.targets.flatMap((target) => this.#target(target)));
    this.#showKm();
    this.onMove?.();
  }

  /** A bar of a round length, which is true from west to east in the middle of the view. */
  #showKm() {
    const { kmByRow, height } = this.#series;
    if (!kmByRow) return;
    const kmPerScreenPixel = kmByRow[Math.round((this.#middle.y / height) * (kmByRow.length - 1))] * this.unit;
    const most = LONGEST_SCALE_PIXELS * kmPerScreenPixel;
    const power = 10 ** Math.floor(Math.log10(most));
    const km = [5, 2, 1].map((digit) => digit * power).find((one) => one <= most);
    Object.assign(this.#kmScale, { hidden: !Number.isFinite(km), textContent: `${Number(km?.toPrecision(1))} km` });
    this.#kmScale.style.width = `${km / kmPerScreenPixel}px`;
  }

  #station() {
    const { centre, km, width, height } = this.#series;
    if (!centre) return [];
    const [{ x, y }, arm] = [this.middleOf({ row: centre[0], col: centre[1], size: 1 }), 6 * this.unit];
    const length = Math.floor((Math.min(width, height) * km) / 2 / RING_KM);
    const rings = Array.from({ length }, (_, index) => shape("circle", { class: "range", cx: x, cy: y, r: ((index + 1) * RING_KM) / km }));
    return [...rings, ...mark("path", { d: `M${x - arm} ${y}h${2 * arm}M${x} ${y - arm}v${2 * arm}` })];
  }

  #target(target) {
    const { x, y } = this.middleOf(target);
    const r = 0.71 * target.size + 5 * this.unit;
    const name = shape("text", { x: x + r + 3 * this.unit, y: y + 4 * this.unit, "font-size": 12 * this.unit });
    name.textContent = target.name;
    return [...mark("circle", { cx: x, cy: y, r }), name];
  }

  #pointOf({ clientX, clientY }) {
    const { left, top } = this.sheet.getBoundingClientRect();
    return { x: (clientX - left) * this.unit, y: (clientY - top) * this.unit };
  }

  #down(event) {
    if (!this.#series || event.button > 1 || event.target.closest("button")) return;
    this.node.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    const alone = this.#pointers.size === 1 && event.button === 0;
    this.#press?.drag?.cancel();
    this.#press = { start: event, moved: !alone, drag: alone && this.onPress(this.#pointOf(event), event) };
    this.#press.drag ||= undefined;
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId);
    if (this.#series && this.#pointers.size < 2) this.onHover(this.#pointOf(event));
    if (!before) return;
    const press = this.#press;
    press.moved ||= apart(event, press.start) > TAP_PIXELS;
    if (!press.moved && !press.drag) return;
    this.#pointers.set(event.pointerId, event);
    if (press.drag) return press.drag.move(this.#pointOf(event), press.moved);
    const other = [...this.#pointers.values()].find((one) => one !== event);
    if (other) return this.zoomBy(apart(event, other) / apart(before, other), this.#pointOf(other));
    const [right, down] = [event.clientX - before.clientX, event.clientY - before.clientY];
    this.lookAt({ x: this.#middle.x - right * this.unit, y: this.#middle.y - down * this.unit });
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#pointers.size) return;
    const { drag, moved } = this.#press;
    this.#press = null;
    if (event.type === "pointercancel") drag?.cancel();
    else if (drag) drag.end(this.#pointOf(event), moved);
    else if (!moved) this.onTap(this.#pointOf(event), event);
  }
}

function apart(one, other) {
  return Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
}
