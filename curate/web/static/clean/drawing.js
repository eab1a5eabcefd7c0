// A frame in one of the views, and the selection over it.

import { byId, element } from "../dom.js";
import { cellsOf } from "./areas.js";
import { HIDDEN, LABELLED, peoplesAnswer, REMOVED } from "./frames.js";

// As the bytes of ImageData read them: alpha, blue, green, red.
const abgr = (hex, alpha = 255) => ((alpha << 24) | parseInt(hex.match(/../g).reverse().join(""), 16)) >>> 0;

const SHADE = abgr("000000", 97);
// By view, the colours that stand in for the levels' own, each with what it means.
const TINTS = {
  tinted: { model: ["ffa38f", "Removed by the model"], label: ["b3261e", "Removed by answers"] },
  answers: {
    y: ["b3261e", "Phantom"],
    n: ["1463c2", "Rain"],
    unsure: ["8d7fb8", "Unsure"],
    disputed: ["ffd400", "Both"],
    none: ["c9cfdb", "None"],
  },
};
const FADED = 0x50ffffff;

const layer = document.createElement("canvas");

/** `ground` is the base map; `chosen` are the selected pixels; if there are any, all others are faded. */
export function drawFrame(frame, series, { view, ground, chosen }) {
  const { width, height, colours } = series;
  if (layer.width !== width || layer.height !== height) Object.assign(layer, { width, height });
  const image = new ImageData(width, height);
  const [out, { levels, state, lit }] = [new Uint32Array(image.data.buffer), frame];
  const [byLevel, byState] = [[0, ...colours.map((colour) => abgr(colour))], stateColours(view)];
  const colourOf = (pixel) => byState[state[pixel]] ?? byLevel[levels[pixel]];
  for (let pixel = levels.indexOf(HIDDEN); pixel >= 0; pixel = levels.indexOf(HIDDEN, pixel + 1)) out[pixel] = SHADE;
  for (const pixel of lit) out[pixel] = chosen.length ? colourOf(pixel) & FADED : colourOf(pixel);
  for (const pixel of chosen) out[pixel] = colourOf(pixel);
  layer.getContext("2d").putImageData(image, 0, 0);
  drawPicture(ground);
  byId("picture").getContext("2d").drawImage(layer, 0, 0);
}

/** Without a picture the map goes dark, since an empty one could be mistaken for a dry one. */
export function drawPicture(bitmap) {
  const pen = byId("picture").getContext("2d");
  pen.clearRect(0, 0, pen.canvas.width, pen.canvas.height);
  if (bitmap) pen.drawImage(bitmap, 0, 0);
}

export function drawOutline(pixels, size) {
  const pen = byId("outline").getContext("2d");
  pen.clearRect(0, 0, size.width, size.height);
  const { cells, across, side } = cellsOf(pixels, size, 1);
  const edges = [];
  for (let cell = cells.indexOf(1); cell >= 0; cell = cells.indexOf(1, cell + 1)) {
    const [x, y] = [(cell % across) * side, Math.floor(cell / across) * side];
    if (!cells[cell - across]) edges.push([x, y, side, 1]);
    if (!cells[cell + across]) edges.push([x, y + side, side, 1]);
    if (!cells[cell - 1]) edges.push([x, y, 1, side]);
    if (!cells[cell + 1]) edges.push([x + side, y, 1, side]);
  }
  // White with a dark shadow shows on any map.
  for (const [colour, shift] of [["#1b2230", 1], ["#fff", 0]]) {
    pen.fillStyle = colour;
    for (const [x, y, width, height] of edges) pen.fillRect(x + shift, y + shift, width, height);
  }
}

/** Say under the view buttons what the tints of this view mean. */
export function showKey(view) {
  byId("key").replaceChildren(...Object.values(TINTS[view] ?? {}).map(([colour, textContent]) => {
    const entry = element("li", { textContent });
    entry.style.borderColor = `#${colour}`;
    return entry;
  }));
}

/** For each value of `state`, the colour that replaces the level's own in this view, if any. */
function stateColours(view) {
  return Array.from({ length: 256 }, (_, state) => {
    if (view === "answers") return abgr(TINTS.answers[peoplesAnswer(state)][0]);
    if (view === "raw" || !(state & REMOVED)) return undefined;
    return view === "cleaned" ? 0 : abgr(TINTS.tinted[state & LABELLED ? "label" : "model"][0]);
  });
}
