// The home page: adding, moving and removing targets on the radar picture.

import { ask, explain, request } from "./api.js";
import { byId, choice, counted, element, say, showLegend, tell } from "./dom.js";
import { mark, RadarMap } from "./map.js";

const NEW_SIZE = 2;
// In pixels of the screen: how near a press must be to a target.
const REACH = 14;
// A new target is looked for in every frame of the archive.
const SCAN_MS = 600_000;

const { site } = byId("map").dataset;
const series = JSON.parse(byId("targets").dataset.series);
const pictureTime = byId("pointer").textContent;
/** The target that the next click moves, if any; and whether a change is under way. */
let moving = null;
let busy = false;
/** For each change made on this page, the arguments of `change` that take it back. */
const undoSteps = [];

const map = new RadarMap(byId("map"), { onPress, onTap, onHover });

function placeAt({ x, y }, size) {
  return { row: Math.round(y + series.top - size / 2), col: Math.round(x + series.left - size / 2), size };
}

function whereIs({ row, col }) {
  if (!series.centre) return `pixel ${row},${col}`;
  const [south, east] = [row - series.centre[0], col - series.centre[1]];
  const way = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"].at(Math.round((4 * Math.atan2(east, -south)) / Math.PI));
  return `pixel ${row},${col}, ${Math.round(Math.hypot(south, east) * series.km)} km ${way} of the station`;
}

function show() {
  map.open(series);
  showLegend(series);
  byId("undo").disabled = busy || !undoSteps.length;
  const idle = "Click the picture to add a place whose rain you want to know. Drag a target to move it, or click it to change it.";
  say("hint", busy ? "Reading the frames at that place…" : moving ? `Click the new place of ${moving.name}. Esc cancels.` : idle);
  byId("targets").replaceChildren(...series.targets.map((target) => {
    const [item, label] = [element("li"), element("span")];
    label.append(element("b", { textContent: target.name }), " ", element("small", { textContent: whereIs(target) }));
    item.append(label, element("button", { textContent: "Change", ariaLabel: `Change ${target.name}`, onclick: () => edit(target) }));
    return item;
  }));
}

function onHover(point) {
  say("pointer", point ? whereIs(placeAt(point, NEW_SIZE)) : pictureTime);
}

function onPress(point) {
  const away = (target) => Math.hypot(map.middleOf(target).x - point.x, map.middleOf(target).y - point.y);
  const [target] = series.targets.filter((one) => away(one) < one.size / 2 + REACH * map.unit).sort((a, b) => away(a) - away(b));
  const cancel = () => map.drawing.replaceChildren();
  return target && !moving && {
    cancel,
    move: ({ x, y }) => map.drawing.replaceChildren(...mark("circle", { cx: x, cy: y, r: 8 * map.unit })),
    end(to, moved) {
      cancel();
      if (moved) move(target, to);
      else edit(target);
    },
  };
}

function onTap(point) {
  if (moving) move(moving, point);
  else edit({ name: "", ...placeAt(point, NEW_SIZE) }, { isNew: true });
}

function move(target, point) {
  moving = null;
  change("move", { ...target, ...placeAt(point, target.size) }).catch((error) => tell(explain(error)));
}

async function edit(target, { isNew = false, refusal = "" } = {}) {
  say("placing-title", isNew ? "Add a target" : `Change ${target.name}`);
  say("save", isNew ? "Add" : "Save");
  say("refusal", refusal);
  for (const id of ["name", "row", "col", "lat", "lon"]) byId(id).value = target[id] ?? "";
  showWayOfPlacing();
  byId("name").disabled = !isNew;
  byId("move").hidden = byId("remove").hidden = isNew;
  const chosen = await choice("placing");
  const typed = { ...target, name: byId("name").value };
  for (const id of ["row", "col", "lat", "lon"]) typed[id] = byId(id).value ? byId(id).valueAsNumber : null;
  const saved = series.targets.find((one) => one.name === target.name);
  try {
    if (chosen === "save") await change(isNew ? "add" : "move", typed);
    else if (chosen === "remove") await change("remove", saved);
    moving = chosen === "move" ? saved : null;
    show();
  } catch (error) {
    await edit(typed, { isNew, refusal: explain(error) });
  }
}

/** Once any of a position is typed, all of it is needed, and the pixel does not count. */
function showWayOfPlacing() {
  const byPosition = Boolean(byId("lat").value || byId("lon").value);
  byId("lat").required = byId("lon").required = byId("row").disabled = byId("col").disabled = byPosition;
}

async function change(kind, { name, row, col, size, lat = null, lon }, { undoing = false } = {}) {
  const before = series.targets.find((one) => one.name === name);
  busy = true;
  show();
  try {
    const where = lat === null ? { pixel: [row, col] } : { position: [lat, lon] };
    const after = await ask("/api/targets", { change: kind, site, name, size, ...where }, { timeout: SCAN_MS });
    const done = { add: "Added", move: "Moved", remove: "Removed" }[kind];
    const outcome = kind === "remove" ? "Its answers are kept." : `It has ${counted(after.candidates, "frame")} with echo.`;
    tell(`${done} ${after.name}. ${outcome}`, { calm: true });
    if (undoing) undoSteps.pop();
    else undoSteps.push(before ? [kind === "move" ? "move" : "add", before] : ["remove", after]);
    await refresh();
  } finally {
    busy = false;
    show();
  }
}

/** Take the targets and the next step from the page as the server now gives it. */
async function refresh() {
  const reply = await request(`/?${new URLSearchParams({ series: series.name })}`);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  series.targets = JSON.parse(fresh.getElementById("targets").dataset.series).targets;
  byId("next-step").replaceWith(fresh.getElementById("next-step"));
}

byId("add").onclick = () => edit({ name: "", ...placeAt({ x: series.width / 2, y: series.height / 2 }, NEW_SIZE) }, { isNew: true });
byId("undo").onclick = () => change(...undoSteps.at(-1), { undoing: true }).catch((error) => tell(explain(error)));
byId("lat").oninput = byId("lon").oninput = showWayOfPlacing;
document.querySelector('nav [href="/forecast"]').href = byId("forecast-link").href;
byId("zoom-in").onclick = () => map.zoomBy(1.5);
byId("zoom-out").onclick = () => map.zoomBy(1 / 1.5);
addEventListener("focus", () => refresh().then(show, (error) => tell(explain(error))));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") moving = null;
  if (event.key === "Escape") show();
});
show();
