// The four pictures of a candidate: whole radar, enlarged crop, loop and filtered twin.

import { byId, say } from "../dom.js";

const STEP_MS = 170;
const REST_STEPS = 3;
const OUTSIDE = "#282c34";

export class Viewer {
  paused = matchMedia("(prefers-reduced-motion: reduce)").matches;
  #shown = null;
  #step = 0;
  #timer = 0;

  constructor(pictures) {
    this.pictures = pictures;
    this.canvases = Object.fromEntries(["whole", "crop", "loop", "twin"].map((id) => [id, byId(id)]));
    new ResizeObserver(() => this.#shown && this.#drawAll()).observe(this.canvases.crop);
  }

  /** Draw a member of a filmstrip. Its own frame must be ready; the rest may follow. */
  show(strip, member) {
    const loop = loopOf(strip, member);
    this.#shown = { strip, member, loop, frame: strip.frames[member.frame] };
    this.#step = loop.indexOf(this.#shown.frame);
    byId("twin-panel").style.visibility = strip.series.twin ? "" : "hidden";
    const km = (strip.size + 2 * strip.series.cropReach) * strip.series.km;
    byId("crop-title").textContent = `This frame, ${Math.round(km)} km across`;
    this.#drawAll();
    this.#tickAfter(REST_STEPS);
  }

  stop() {
    this.#shown = null;
    clearTimeout(this.#timer);
  }

  arrived(url) {
    if (url === this.#shown?.member.twin) this.#drawTwin();
  }

  togglePause() {
    this.paused = !this.paused;
    if (this.#shown) this.#drawLoop();
  }

  #tickAfter(steps) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      const { loop } = this.#shown;
      const next = (this.#step + 1) % loop.length;
      if (!this.paused && next !== this.#step && this.pictures.get(loop[next].url)) {
        this.#step = next;
        this.#drawLoop();
      }
      this.#tickAfter(this.#step === loop.length - 1 ? REST_STEPS : 1);
    }, steps * STEP_MS);
  }

  #drawAll() {
    const side = Math.round(this.canvases.crop.clientWidth * Math.min(devicePixelRatio, 2));
    for (const canvas of Object.values(this.canvases)) {
      if (canvas.width !== side || canvas.height !== side) canvas.width = canvas.height = side;
    }
    const { strip, frame } = this.#shown;
    const bitmap = this.pictures.get(frame.url);
    drawWhole(this.canvases.whole, bitmap, strip);
    drawCrop(this.canvases.crop, bitmap, strip, strip.series.cropReach);
    this.#drawLoop();
    this.#drawTwin();
  }

  #drawLoop() {
    const { strip, loop, frame } = this.#shown;
    const now = loop[this.#step];
    drawCrop(this.canvases.loop, this.pictures.get(now.url), strip, strip.series.loopReach);
    const minutes = Math.round((now.time - frame.time) / 60);
    const when = minutes ? `${minutes < 0 ? "−" : "+"}${Math.abs(minutes)} min` : "this frame";
    const state = this.paused ? "Loop paused" : "Loop";
    byId("loop-title").textContent = loop.length > 1 ? `${state}: ${when}` : "Loop: no frames nearby";
  }

  #drawTwin() {
    const { strip, member } = this.#shown;
    if (!strip.series.twin) return;
    const bitmap = this.pictures.get(member.twin);
    const lack = member.twin ? "not loaded" : "none at this time";
    say("twin-title", `${strip.series.twin}: ${bitmap ? "phantoms removed" : lack}`);
    if (bitmap) drawCrop(this.canvases.twin, bitmap, strip, strip.series.cropReach);
    else drawLack(this.canvases.twin, lack);
  }
}

/** The frames of the half hour before and after a member, in time order. */
export function loopOf(strip, member) {
  const { time } = strip.frames[member.frame];
  return strip.frames.filter((frame) => Math.abs(frame.time - time) <= strip.series.loopSeconds);
}

function drawWhole(canvas, bitmap, strip) {
  const pen = cleared(canvas);
  const span = Math.max(bitmap.width, bitmap.height);
  const view = { x: (bitmap.width - span) / 2, y: (bitmap.height - span) / 2, scale: canvas.width / span };
  pen.imageSmoothingEnabled = view.scale < 1;
  paint(pen, bitmap, view, strip);
  const { top, left, cropReach } = strip.series;
  const side = (strip.size + 2 * cropReach) * view.scale;
  const corner = [strip.col - left - cropReach - view.x, strip.row - top - cropReach - view.y];
  outline(pen, () => pen.rect(corner[0] * view.scale, corner[1] * view.scale, side, side), 0.6);
}

function drawCrop(canvas, bitmap, strip, reach) {
  const pen = cleared(canvas);
  if (!bitmap) return;
  const { top, left } = strip.series;
  const scale = canvas.width / (strip.size + 2 * reach);
  pen.imageSmoothingEnabled = false;
  paint(pen, bitmap, { x: strip.col - left - reach, y: strip.row - top - reach, scale }, strip);
}

/** Say why a picture is missing, since an empty panel could be mistaken for a dry one. */
function drawLack(canvas, text) {
  const pen = cleared(canvas);
  Object.assign(pen, { fillStyle: "#c9cfdb", font: `${canvas.width / 13}px system-ui, sans-serif`, textAlign: "center" });
  pen.fillText(text, canvas.width / 2, canvas.height / 2);
}

function cleared(canvas) {
  const pen = canvas.getContext("2d", { alpha: false });
  pen.fillStyle = OUTSIDE;
  pen.fillRect(0, 0, canvas.width, canvas.height);
  return pen;
}

/** The picture from map pixel (x, y) on, with a cross at the station and a ring around the place. */
function paint(pen, bitmap, { x, y, scale }, strip) {
  pen.drawImage(bitmap, -x * scale, -y * scale, bitmap.width * scale, bitmap.height * scale);
  const { top, left, centre } = strip.series;
  const middle = (row, col, size) => [(col - left - x + size / 2) * scale, (row - top - y + size / 2) * scale];
  const unit = unitOf(pen);
  if (centre) {
    const [cx, cy] = middle(...centre, 1);
    outline(pen, () => {
      pen.moveTo(cx - 6 * unit, cy);
      pen.lineTo(cx + 6 * unit, cy);
      pen.moveTo(cx, cy - 6 * unit);
      pen.lineTo(cx, cy + 6 * unit);
    });
  }
  const radius = strip.size * scale * 0.71 + 5 * unit;
  outline(pen, () => pen.arc(...middle(strip.row, strip.col, strip.size), radius, 0, 2 * Math.PI));
}

/** The size of marks, in the canvas's pixels. */
function unitOf(pen) {
  return Math.max(pen.canvas.width / 320, 0.9 * Math.min(devicePixelRatio, 2));
}

/** White on black, so that it shows on any colour. */
function outline(pen, trace, weight = 1) {
  pen.beginPath();
  trace();
  for (const [colour, width] of [["#000", 3.4], ["#fff", 1.6]]) {
    pen.strokeStyle = colour;
    pen.lineWidth = width * weight * unitOf(pen);
    pen.stroke();
  }
}
