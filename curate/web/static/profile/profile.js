// The page that finishes a profile: tools change the form, and the server decodes by it.

import { ask, explain, request } from "../api.js";
import { byId, count, element, percent, rateText, say, tell } from "../dom.js";
import { RadarMap, shape } from "../map.js";

const TYPING_MS = 200;
const start = await ask("/start");
const inputs = [...byId("form").querySelectorAll("[name]")];
const canvas = byId("original").querySelector("canvas");
const pen = canvas.getContext("2d", { willReadFrequently: true });

let form = start.form;
let saved = null;
/** The server's latest preview of the form. */
let shown = {};
let tool = "look";
/** The legend's colour that the buttons beside it would take out. */
let selected = null;
let timer = 0;
/** Counts the changes, so that a late preview of an older form is dropped. */
let asked = 0;
/** The form as it was before each change, for Undo. */
const earlier = [];

const without = (list, item) => list.filter((one) => one !== item);
const picture = () => byId("pictures").value;

/** A colour has one meaning, so giving it one takes it from the other lists. */
function giveColour(colour, list, at = form[list].length) {
  const lists = Object.fromEntries(["colours", "background", "no_data"].map((name) => [name, without(form[name], colour)]));
  lists[list].splice(at, 0, colour);
  change(lists);
}

const toggleColour = (colour, list) => (form[list].includes(colour) ? change({ [list]: without(form[list], colour) }) : giveColour(colour, list));

/** A colour leaves the legend only by the buttons beside it, so that no stray click changes a rate. */
function groundTool(list, meaning) {
  return {
    hint: `Click a colour that means ${meaning}. Click it again to take it out.`,
    tap(pixel) {
      const colour = colourAt(pixel);
      if (form.colours.includes(colour)) select(colour, "That colour is in the legend. If it is no echo, take it out there first.");
      else toggleColour(colour, list);
    },
  };
}

function addToLegend(pixel) {
  const colour = colourAt(pixel);
  if (form.colours.includes(colour)) select(colour, "That colour is in the legend already.");
  else giveColour(colour, "colours");
}

function select(colour, message = "") {
  selected = colour;
  tell(message, { calm: true });
  draw();
}

function placeTool(number) {
  return {
    hint: number ? "Click a second place that you know, far from the first." : "Click the radar, or another place that you know.",
    tap({ row, col }) {
      change({ landmarks: form.landmarks.with(number, { row, col, position: form.landmarks[number]?.position ?? "" }) });
      choose(number || form.landmarks[1] ? "look" : "place1");
      byId(`position${number}`).focus();
    },
  };
}

const TOOLS = {
  look: { hint: "Drag to move, and scroll to zoom." },
  legend: {
    hint: "Drag along the legend's bar of colours.",
    async box(box) {
      const { colours, positions } = await ask(`/legend/${picture()}`, box);
      const others = (list) => list.filter((colour) => !colours.includes(colour));
      change({ colours, positions, background: others(form.background), no_data: others(form.no_data) });
    },
  },
  colour: { hint: "Click a colour to add it at the legend's strong end.", tap: addToLegend },
  background: groundTool("background", "dry"),
  no_data: groundTool("no_data", "that no radar sees there"),
  hide: { hint: "Drag a box over what never shows weather.", box: (box) => change({ hide: [...form.hide, box] }) },
  map: { hint: "Drag a box over the map, leaving out its frame and panels.", box: (map) => change({ map }) },
  place0: placeTool(0),
  place1: placeTool(1),
};

function choose(name) {
  tool = name;
  for (const button of document.querySelectorAll("[data-tool]")) button.setAttribute("aria-pressed", button.dataset.tool === name);
  say("hint", TOOLS[name].hint);
}

function pixelAt({ x, y }) {
  const within = (at, size) => Math.min(Math.max(Math.floor(at), 0), size - 1);
  return { row: within(y, canvas.height), col: within(x, canvas.width) };
}

function colourAt({ row, col }) {
  const [red, green, blue, alpha] = pen.getImageData(col, row, 1, 1).data;
  return alpha ? ((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0") : "transparent";
}

const rectangle = ({ rows, cols }, kind) => shape("rect", { class: kind, x: cols[0], y: rows[0], width: cols[1] - cols[0] + 1, height: rows[1] - rows[0] + 1 });

function dragBox(from) {
  const boxTo = (point) => {
    const [one, other] = [pixelAt(from), pixelAt(point)];
    const span = (key) => [Math.min(one[key], other[key]), Math.max(one[key], other[key])];
    return { rows: span("row"), cols: span("col") };
  };
  return {
    move: (point) => drawMarks(rectangle(boxTo(point), "drag")),
    cancel: () => drawMarks(),
    async end(point, moved) {
      drawMarks();
      try {
        if (moved) await TOOLS[tool].box(boxTo(point));
      } catch (error) {
        tell(explain(error));
      }
    },
  };
}

const map = new RadarMap(byId("original"), {
  onPress: (point) => TOOLS[tool].box && dragBox(point),
  onTap: (point) => TOOLS[tool].tap?.(pixelAt(point)),
  onHover: (point) => say("pointed", point ? describe(pixelAt(point)) : ""),
});

function describe(pixel) {
  const colour = colourAt(pixel);
  const level = form.colours.indexOf(colour);
  const dry = form.background.includes(colour) || (form.background.includes("other") && !form.no_data.includes(colour));
  const rate = shown.rates?.[level] === undefined ? "" : `, from ${rateText(shown.rates[level])} ${shown.unit}`;
  return `Row ${pixel.row}, column ${pixel.col}: ${colour}, ${level >= 0 ? `level ${level + 1}${rate}` : dry ? "dry" : "hidden"}`;
}

function drawMarks(...passing) {
  const places = form.landmarks.filter(Boolean).map(({ row, col }) => shape("circle", { class: "place", cx: col + 0.5, cy: row + 0.5, r: 6 * map.unit }));
  const marks = [...(form.map ? [rectangle(form.map, "area")] : []), ...form.hide.map((box) => rectangle(box, "box")), ...places];
  map.drawing.replaceChildren(...(picture() < start.frames ? marks : []), ...passing);
}

function swatch(colour, title, onclick) {
  const button = element("button", { type: "button", className: `swatch ${colour}`, title, ariaLabel: title, onclick });
  button.style.backgroundColor = `#${colour}`;
  return button;
}

function printedRate(rate) {
  if (rate === undefined) return "?";
  return form.unit === "dBZ" ? Number(rate.toFixed(1)) : rateText(rate);
}

function levelItem(colour, level) {
  const pixels = shown.counts?.[level];
  const button = swatch(colour, `Level ${level + 1}: ${colour}${pixels === undefined ? "" : `, ${count(pixels)} pixels`}`, () => select(colour === selected ? null : colour));
  button.ariaPressed = colour === selected;
  const [item, decoded] = [element("li", { draggable: true, className: pixels ? "" : "unused" }), element("i")];
  decoded.style.background = `#${shown.ramp?.[level]}`;
  item.append(button, decoded, printedRate(shown.printed?.[level]));
  item.ondragstart = (event) => event.dataTransfer.setData("text/plain", colour);
  item.ondragover = (event) => event.preventDefault();
  item.ondrop = (event) => {
    event.preventDefault();
    const moved = event.dataTransfer.getData("text/plain");
    if (form.colours.includes(moved)) giveColour(moved, "colours", level);
  };
  return item;
}

/** A colour that the legend lacks goes in beside the one most like it. */
function unknownMessage() {
  const message = element("p", { textContent: "Unknown colours that move like echo. Click one to add it to the legend: " });
  for (const { colour, pixels, nearest } of shown.unknown) {
    const title = `${colour}: ${count(pixels)} pixels, nearest to ${nearest}`;
    message.append(swatch(colour, title, () => giveColour(colour, "colours", form.colours.indexOf(nearest) + 1)), " ");
  }
  return message;
}

function draw() {
  for (const input of inputs) {
    if (input.type === "checkbox") input.checked = form[input.name];
    else if (input.value !== form[input.name]) input.value = form[input.name];
  }
  const scale = byId("form").elements.km_per_pixel;
  scale.disabled = Boolean(shown.km);
  if (shown.km) scale.value = Number(shown.km.toPrecision(4));
  form.landmarks.forEach((place, number) => Object.assign(byId(`position${number}`), { disabled: !place, value: place?.position ?? "" }));
  byId("levels").replaceChildren(...form.colours.map(levelItem));
  byId("take-out").disabled = byId("take-out-to-end").disabled = !form.colours.includes(selected);
  for (const list of ["background", "no_data"]) {
    byId(list).replaceChildren(
      ...form[list].map((colour) => {
        const button = swatch(colour, `${colour}: click to take it out`, () => toggleColour(colour, list));
        return colour === "other" ? Object.assign(button, { className: "", textContent: "every other colour ×" }) : button;
      }),
    );
  }
  byId("boxes").replaceChildren(
    ...form.hide.map((box) => {
      const textContent = `${box.rows.join("–")}, ${box.cols.join("–")} ×`;
      return element("button", { type: "button", textContent, title: "Rows and columns. Click to take it out", onclick: () => change({ hide: without(form.hide, box) }) });
    }),
  );
  const others = Object.entries(start.colours).filter(([colour]) => ![...form.colours, ...form.background, ...form.no_data].includes(colour));
  byId("others").replaceChildren(...others.map(([colour, pixels]) => swatch(colour, `${colour}, ${count(pixels)} pixels: click to add it to the legend`, () => giveColour(colour, "colours"))));
  byId("undo").disabled = !earlier.length;
  drawMarks();
  drawOutcome();
}

function drawOutcome() {
  const image = byId("decoded").querySelector("img");
  image.hidden = !shown.image;
  if (shown.image) image.src = shown.image;
  const echo = shown.counts?.reduce((sum, pixels) => sum + pixels, 0);
  const all = echo + shown.dry + shown.hidden;
  say("shares", shown.image ? `${percent(echo / all)} echo, ${percent(shown.hidden / all)} hidden` : "");
  say("lettering", shown.lettering ? `(${count(shown.lettering)} px)` : "");
  say("time", shown.time ?? "");
  const isSaved = saved?.form === form;
  say("status", isSaved ? "Saved" : (shown.lacking ?? (shown.image ? "Ready to save" : ""))).className = shown.lacking ? "muted" : "good";
  byId("save").disabled = isSaved || Boolean(shown.lacking) || !shown.image;
  const messages = [...(shown.warnings ?? []), ...(isSaved ? [] : start.notes)].map((textContent) => element("p", { textContent }));
  if (shown.unknown?.length) messages.unshift(unknownMessage());
  if (isSaved) {
    messages.unshift(element("p", { className: "good", textContent: "Saved. Stop this server with Ctrl-C, then run " }));
    messages[0].append(element("code", { textContent: saved.next }));
  }
  byId("messages").replaceChildren(...messages);
}

async function preview() {
  const number = ++asked;
  const answer = await ask(`/preview/${picture()}`, form).catch((error) => ({ lacking: explain(error) }));
  if (number !== asked) return;
  shown = answer;
  draw();
}

/** Keys typed in one field in a row are one step to undo. */
function change(changes, field = null) {
  if (!field || earlier.at(-1)?.field !== field) earlier.push({ form, field });
  show({ ...form, ...changes }, field ? TYPING_MS : 0);
}

function show(next, delay) {
  form = next;
  asked++;
  draw();
  clearTimeout(timer);
  timer = setTimeout(preview, delay);
}

async function openPicture() {
  const bitmap = await createImageBitmap(await (await request(`/picture/${picture()}`)).blob());
  map.open({ width: bitmap.width, height: bitmap.height, left: 0, top: 0, targets: [] });
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(bitmap, 0, 0);
  show(form, 0);
}

for (const input of inputs) input.oninput = () => change({ [input.name]: input.type === "checkbox" ? input.checked : input.value }, input.type === "text" && input);
for (const button of document.querySelectorAll("[data-tool]")) button.onclick = () => choose(button.dataset.tool);
for (const button of document.querySelectorAll("[data-zoom]")) button.onclick = () => map.zoomBy(button.dataset.zoom);
for (const number of [0, 1]) {
  const input = byId(`position${number}`);
  input.oninput = () => change({ landmarks: form.landmarks.with(number, { ...form.landmarks[number], position: input.value }) }, input);
  document.querySelector(`[data-clear="${number}"]`).onclick = () => change({ landmarks: form.landmarks.with(number, null) });
}
byId("form").onsubmit = (event) => event.preventDefault();
byId("reverse").onclick = () => change({ colours: form.colours.toReversed() });
byId("take-out").onclick = () => change({ colours: without(form.colours, selected) });
byId("take-out-to-end").onclick = () => {
  const level = form.colours.indexOf(selected);
  change({ colours: 2 * level < form.colours.length ? form.colours.slice(level + 1) : form.colours.slice(0, level) });
};
byId("undo").onclick = () => show(earlier.pop().form, 0);
byId("save").onclick = async () => {
  try {
    const sent = form;
    saved = { form: sent, ...(await ask("/save", sent)) };
    drawOutcome();
  } catch (error) {
    tell(explain(error));
  }
};
addEventListener("beforeunload", (event) => form !== (saved?.form ?? start.form) && event.preventDefault());

// The decoded picture follows the original's zoom, and marks keep their size on the screen.
new MutationObserver(() => {
  const { className, style } = map.sheet;
  if (picture() < start.frames) Object.assign(byId("decoded").firstElementChild, { className }).style.cssText = style.cssText;
  drawMarks();
}).observe(map.sheet, { attributes: true });

const units = byId("form").elements.unit;
if (![...units.options].some((option) => option.value === form.unit)) units.append(new Option(form.unit));
for (const [names, date] of Object.entries(start.name_choices)) {
  byId("name-choices").hidden = false;
  byId("name-choices").append(element("button", { type: "button", textContent: date, onclick: () => change({ names }) }));
}
byId("pictures").append(...start.pictures.map((name, number) => new Option(name, number)));
byId("pictures").onchange = () => openPicture().catch((error) => tell(explain(error)));
choose("look");
await openPicture();
