import { Cards } from "./cards.js";
import { drawClasses, drawScaleBar } from "./legends.js";
import { degrees, plain, roundDown, signed, sum, when, withUnits } from "./numbers.js";
import { boxOf, clamp, insets, makePicker, within } from "./selection.js";
import { get, getOverview, picture, post } from "./server.js";

const POLL_MS = 200;
const MEANINGS = { prediction: ["less rain", "more rain"], error: ["less error", "more error"] };
// For each objective: what it is called, and the sums that the features' parts lie between.
const ACCOUNTS = {
  prediction: { name: "Predicted rain", start: "baseline_rain", end: "predicted_rain" },
  error: { name: "Squared error", start: "baseline_error", end: "predicted_error" },
};
const SWITCHES = ["sorted", "own-scale", "zoom"];
const EDGES = ["top", "left", "bottom", "right"];
const $ = (selector) => document.querySelector(selector);
const objective = () => $("#objective :checked").value;
const fit = ({ anchor, head }) => ({ anchor: clamp(anchor, view.shape), head: clamp(head, view.shape) });
const tab = Math.random().toString(36).slice(2);

// `view` is the sample on show. It changes only once everything of the next has arrived.
let overview, cards, view, selection;
// Once the maps are in, their own sums replace the stored totals: they are finer where rain is faint.
let mapSums = null;
// Each counts requests, so that a late reply to an earlier one is dropped.
let sampleTurn = 0;
let mapTurn = 0;

function say(selector, text) {
  $(selector).textContent = text;
  $(selector).hidden = !text;
}

function report(error) {
  say("#problem", error.message);
  setStatus("");
}

function setStatus(text, progress) {
  $("#status span").textContent = text;
  $("#status progress").hidden = progress === undefined;
  $("#status progress").value = progress ?? 0;
}

function position(box) {
  const { segment } = overview;
  const across = segment * (box.right - box.left + 1);
  const width = view.cell_km ? `${plain(across * view.cell_km)} km wide` : `${across} cells wide`;
  if (view.lat) {
    const [lat, lon] = [view.lat, view.lon].map((grid) => within(grid, box));
    const first = lon[0];
    const east = sum(lon.map((value) => value - 360 * Math.round((value - first) / 360))) / lon.length;
    return `${width}, centred on ${degrees(sum(lat) / lat.length, east)}`;
  }
  if (!view.corner || !view.cell_km) return width;
  const [south, east] = [box.top + box.bottom, box.left + box.right].map((twice, axis) =>
    plain((view.corner[axis] + (segment * (twice + 1)) / 2) * view.cell_km),
  );
  return `${width}, centred ${east} km east and ${south} km south of the grid's north-west corner`;
}

function showTotals() {
  const box = boxOf(selection);
  for (const [name, inset] of Object.entries(insets(box, view.shape, $("#zoom").checked))) {
    document.body.style.setProperty(`--${name}`, inset);
  }
  const size = overview.segment;
  const total = (grid) => sum(within(grid, box));
  const byFeature = (grid) => overview.features.map((_, index) => sum(within(grid, box).map((all) => all[index])));
  const [cells, known] = [within(view.known, box).length * size * size, total(view.known)];

  const sums = mapSums?.[objective()] ?? byFeature(view[objective()]);
  // The error exists only where the true rain is known. With no such cell it is NaN: unknown.
  const counted = objective() === "error" ? known || NaN : cells;
  const effects = sums.map((value) => value / counted);
  const counts = byFeature(view.inputs_known);
  const inputs = byFeature(view.inputs).map((value, index) => value / counts[index]);
  const units = overview.units[objective()];
  const [colours, meanings] = [overview.colours[objective()], MEANINGS[objective()]];
  cards.showEffects({ effects, inputs, units, colours, meanings, sorted: $("#sorted").checked });

  const rain = (value) => withUnits(plain, value, overview.units.prediction);
  $("#position").textContent = `Selected: ${position(box)}`;
  $("#chosen").textContent =
    `Rows ${box.top * size} to ${(box.bottom + 1) * size - 1}, ` +
    `columns ${box.left * size} to ${(box.right + 1) * size - 1}. Figures are means per cell.`;
  const share = Math.min(99, Math.max(1, Math.round((100 * known) / cells)));
  const partly = known > 0 && known < 0.9999 * cells;
  $("#true-name").textContent = partly ? `True rain, known in ${share}% of the cells` : "True rain";
  $("#true-rain").textContent = rain(total(view.true_rain) / known);
  $("#predicted-rain").textContent = rain(total(view.predicted_rain) / cells);

  const account = ACCOUNTS[objective()];
  const [start, end] = [account.start, account.end].map((name) => total(view[name]) / counted);
  $("#baseline-name").textContent = `${account.name} at the baseline`;
  $("#at-baseline").textContent = withUnits(plain, start, units);
  $("#total").textContent = withUnits(signed, sum(effects), units);
  $("#rest").textContent = withUnits(signed, end - start - sum(effects), units);
  $("#whole-name").textContent = account.name;
  $("#whole").textContent = withUnits(plain, end, units);
  $("#note").hidden = objective() !== "error";
  saveToAddress();
}

function dropMaps() {
  cards.hideMaps();
  setStatus("");
  return ++mapTurn;
}

async function showMaps() {
  const turn = dropMaps();
  const [path, box] = [`samples/${view.key}/maps`, boxOf(selection)];
  try {
    let state;
    for (;;) {
      state = await post(path, { ...box, tab });
      if (turn !== mapTurn) return;
      if (state.done) break;
      setStatus(`Making the maps: ${Math.floor(100 * state.progress)}%`, state.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (turn !== mapTurn) return;
    }
    const query = { ...box, own_scale: $("#own-scale").checked };
    const images = await Promise.all(
      overview.features.map((_, index) => picture(`${path}/${objective()}/${index}.png`, query)),
    );
    if (turn !== mapTurn) return;
    mapSums = state;
    showTotals();
    cards.showMaps(images);
    say("#problem", "");
    setStatus("Maps ready.");
  } catch (error) {
    if (turn === mapTurn) report(error);
  }
}

function choose(chosen, settled = true) {
  selection = chosen;
  mapSums = null;
  showTotals();
  if (settled) showMaps();
  else dropMaps();
}

function wettestSegment() {
  const totals = view.predicted_rain.flat();
  const index = totals.indexOf(Math.max(...totals));
  const place = [Math.floor(index / view.shape[1]), index % view.shape[1]];
  return { anchor: place, head: place };
}

function loadSample(key) {
  const path = `samples/${key}`;
  return get(path).then((totals) =>
    Promise.all([
      totals,
      picture(`${path}/rain/predicted.png`),
      picture(`${path}/rain/rain.png`),
      ...overview.features.map((_, index) => picture(`${path}/inputs/${index}.png`)),
    ]),
  );
}

/** If the sample cannot be had, the list goes back to the one that is still on show. */
async function showSample(key) {
  const turn = ++sampleTurn;
  $("#sample").value = key;
  $("main").classList.add("loading");
  dropMaps();
  const loaded = await loadSample(key).catch((error) => error);
  if (turn !== sampleTurn) return;
  if (loaded instanceof Error) {
    report(loaded);
    if (!view) return;
    $("#sample").value = view.key;
    selection = fit(selection);
    mapSums = null;
    showTotals();
  } else {
    present(key, loaded);
  }
  $("main").classList.remove("loading");
}

function present(key, [totals, predicted, truth, ...inputs]) {
  const sample = overview.samples.find((one) => one.key === key);
  view = { ...totals, key, time: sample?.time, shape: overview.segments };
  $("#times").textContent = sample
    ? `Rain valid at ${when(sample.valid)}, from inputs of ${when(sample.time)}`
    : `The mean of ${overview.samples.length} samples`;
  $("#predicted img").replaceWith(Object.assign(predicted, { alt: "Predicted rain" }));
  $("#truth img").replaceWith(Object.assign(truth, { alt: "True rain" }));
  const tileKm = view.cell_km * view.shape[1] * overview.segment;
  $("#scale").hidden = !tileKm;
  if (tileKm) drawScaleBar($("#scale"), roundDown(tileKm / 2), tileKm);
  document.body.style.setProperty("--segment", `${100 / view.shape[1]}% ${100 / view.shape[0]}%`);
  cards.showInputs(inputs, view.ranges);

  const wanted = selection ?? wettestSegment();
  const fitted = fit(wanted);
  if (JSON.stringify(wanted) !== JSON.stringify(fitted) && $("#notice").hidden) {
    say("#notice", "The selection of this link reaches outside the tile, and was moved into it.");
  }
  choose(fitted);
}

function listSamples() {
  const { samples, units } = overview;
  const manyPlaces = new Set(samples.map(({ row, col }) => `${row},${col}`)).size > 1;
  const options = samples.map(({ key, valid, row, col, rain }) => {
    const place = manyPlaces ? `, tile at ${row}, ${col}` : "";
    return new Option(`Valid ${when(valid)}${place}: ${rain.toFixed(2)} ${units.prediction}`, key);
  });
  $("#sample").append(new Option(`Aggregate: the mean of ${samples.length} samples`, "mean"), ...options);
}

/** The address holds the whole view, so it can be bookmarked or passed on. */
function saveToAddress() {
  const saved = new URLSearchParams({
    sample: view.key,
    ...(view.time && { time: view.time }),
    model: overview.model_key,
    objective: objective(),
    ...boxOf(selection),
    ...Object.fromEntries(SWITCHES.map((id) => [id, $(`#${id}`).checked])),
  });
  // Browsers limit how often the address may change, and a drag reports every move.
  if (location.hash !== `#${saved}`) history.replaceState(null, "", `#${saved}`);
}

function openAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const [key, time, model] = ["sample", "time", "model"].map((name) => saved.get(name));
  const { samples, model_key } = overview;
  const found = key === "mean" || samples.some((one) => one.key === key && (time ?? one.time) === one.time);
  const notices = [];
  if (key !== null && !found) {
    const which = time ? `of ${when(time)}` : `number ${key}`;
    notices.push(`The sample ${which} is not among those attributed. This is the wettest instead.`);
  }
  if (model !== null && model !== model_key) {
    notices.push(`This link was made for another model or dataset (${model}). This is ${model_key}.`);
  }
  say("#notice", notices.join(" "));
  $(`#objective [value=${saved.get("objective") === "error" ? "error" : "prediction"}]`).checked = true;
  for (const box of SWITCHES.map((id) => $(`#${id}`))) {
    box.checked = saved.has(box.id) ? saved.get(box.id) === "true" : box.defaultChecked;
  }
  const edges = EDGES.map((name) => parseInt(saved.get(name), 10));
  if (found && edges.every(Number.isInteger)) selection = { anchor: edges.slice(0, 2), head: edges.slice(2) };
  return showSample(found ? key : samples.reduce((a, b) => (b.rain > a.rain ? b : a)).key);
}

function listen() {
  const shown = () => view && !$("main").classList.contains("loading");
  const on = (selector, event, act) => $(selector).addEventListener(event, act);
  for (const picker of document.querySelectorAll(".picker")) {
    const change = (chosen, settled) => shown() && choose(chosen, settled);
    makePicker(picker, overview.segments, () => selection, change);
  }
  const step = (by) => {
    const { selectedIndex, length, options } = $("#sample");
    say("#notice", "");
    showSample(options[(selectedIndex + by + length) % length].value);
  };
  on("#sample", "change", () => step(0));
  on("#previous", "click", () => step(-1));
  on("#next", "click", () => step(1));
  on("#objective", "change", () => shown() && choose(selection));
  on("#own-scale", "change", () => shown() && choose(selection));
  on("#sorted", "change", () => shown() && showTotals());
  on("#zoom", "change", () => shown() && showTotals());
  addEventListener("hashchange", openAddress);
}

async function start() {
  overview = await getOverview();
  cards = new Cards($("#features"), overview);
  drawClasses($("#rain-legend"), overview.colours.rain);
  $("#note").textContent = overview.note;
  $("#about").textContent = `The model ${overview.model} predicts ${overview.label}, on the dataset ${overview.dataset}.`;
  $("#credit").textContent = overview.simulated ? "The data are simulated." : overview.credit;
  listSamples();
  listen();
  await openAddress();
}

start().catch(report);
