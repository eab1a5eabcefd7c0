import { Cards, plain, signed } from "./cards.js";
import { boxOf, clamp, insets, makePicker, within } from "./selection.js";

const POLL_MS = 200;
const POST = { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" };
const MEANINGS = {
  prediction: ["less rain", "more rain"],
  error: ["reduced the error", "raised the error"],
};
const $ = (selector) => document.querySelector(selector);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const percent = (share) => `${(100 * share).toFixed(2)}%`;
const objective = () => $("#objective :checked").value;
const tab = Math.random().toString(36).slice(2);

let overview, cards, view, selection;
// Once the maps are in, their own sums replace the stored totals: they are finer where rain is faint.
let mapSums = null;
// Each counts requests, so that a late reply to an earlier one is dropped.
let sampleTurn = 0;
let mapTurn = 0;

async function request(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new Error("The viewer's server does not answer. Is `raincheck serve` still running?");
  });
  if (reply.ok) return reply.json();
  throw new Error((await reply.json().catch(() => ({}))).detail ?? `The server said ${reply.status}.`);
}

function report(error) {
  $("#problem").textContent = error.message;
  $("#problem").hidden = false;
  setStatus("");
}

function setStatus(text, progress) {
  $("#status span").textContent = text;
  $("#status progress").hidden = progress === undefined;
  $("#status progress").value = progress ?? 0;
}

function showTotals() {
  const box = boxOf(selection);
  for (const [name, inset] of Object.entries(insets(box, view.shape, $("#zoom").checked))) {
    document.body.style.setProperty(`--${name}`, inset);
  }

  const segments = within(view[objective()], box);
  const sums =
    mapSums?.[objective()] ??
    overview.features.map((_, index) => sum(segments.map((totals) => totals[index])));
  const units = overview.units[objective()];
  cards.showSums(sums, units, $("#sorted").checked);

  const size = overview.segment;
  const known = sum(within(view.known, box));
  const mean = (grid, pixels) => `${plain(sum(within(grid, box)) / pixels)} ${overview.units.prediction} a pixel`;
  $("#chosen").textContent =
    `Rows ${box.top * size} to ${(box.bottom + 1) * size - 1}, ` +
    `columns ${box.left * size} to ${(box.right + 1) * size - 1}`;
  $("#total-name").textContent = `Total ${objective()} attribution`;
  $("#total").textContent = `${signed(sum(sums))} ${units}`;
  $("#predicted-rain").textContent = mean(view.predicted, segments.length * size * size);
  $("#true-rain").textContent = known ? mean(view.truth, known) : "unknown";
  $("#gap").textContent = percent((mapSums ?? view).gap);
  $("#negative").textContent = `negative: ${MEANINGS[objective()][0]}`;
  $("#positive").textContent = `positive: ${MEANINGS[objective()][1]}`;
  $("#note").hidden = objective() !== "error";
}

function dropMaps() {
  cards.hideMaps();
  setStatus("");
  return ++mapTurn;
}

async function showMaps() {
  const turn = dropMaps();
  const box = new URLSearchParams(boxOf(selection));
  history.replaceState(null, "", `#sample=${view.key}&objective=${objective()}&${box}`);
  try {
    let state;
    for (;;) {
      state = await request(`${view.base}/maps?${box}&tab=${tab}`, POST);
      if (turn !== mapTurn) return;
      if (state.done) break;
      setStatus(`Making the maps: ${Math.floor(100 * state.progress)}%`, state.progress);
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (turn !== mapTurn) return;
    }
    const query = `${box}&own_scale=${$("#own-scale").checked}`;
    await cards.loadMaps((index) => `${view.base}/maps/${objective()}/${index}.png?${query}`);
    if (turn !== mapTurn) return;
    mapSums = state;
    showTotals();
    cards.revealMaps();
    $("#problem").hidden = true;
    setStatus(`Maps ready: ${Math.round(state.steps)} steps.`);
  } catch (error) {
    if (turn === mapTurn) report(error);
  }
}

function choose(chosen, settled) {
  selection = chosen;
  mapSums = null;
  showTotals();
  if (settled) showMaps();
  else dropMaps();
}

function wettestSegment() {
  const totals = view.predicted.flat();
  const index = totals.indexOf(Math.max(...totals));
  const place = [Math.floor(index / view.shape[1]), index % view.shape[1]];
  return { anchor: place, head: place };
}

async function showSample() {
  const turn = ++sampleTurn;
  const key = $("#sample").value;
  const base = `api/samples/${key}`;
  dropMaps();
  const totals = await request(base);
  if (turn !== sampleTurn) return;
  view = { ...totals, key, base, shape: [totals.known.length, totals.known[0].length] };
  $("#predicted img").src = `${base}/rain/predicted.png`;
  $("#truth img").src = `${base}/rain/rain.png`;
  const ticks = ["0", plain(view.top / 4), `${plain(view.top)} ${overview.units.prediction}`];
  $("#rain-ticks").replaceChildren(
    ...ticks.map((textContent) => Object.assign(document.createElement("span"), { textContent })),
  );
  cards.showInputs(base, view.ranges);
  const { anchor, head } = selection ?? wettestSegment();
  choose({ anchor: clamp(anchor, view.shape), head: clamp(head, view.shape) }, true);
}

function listSamples() {
  const { samples, units } = overview;
  const manyPlaces = new Set(samples.map(({ row, col }) => `${row},${col}`)).size > 1;
  const options = samples.map(({ key, time, row, col, rain }) => {
    const place = manyPlaces ? `, tile at ${row}, ${col}` : "";
    const when = time.slice(0, 16).replace("T", " ");
    return new Option(`${when} UTC${place}: ${rain.toFixed(2)} ${units.prediction}`, key);
  });
  $("#sample").append(new Option(`Aggregate: the mean of ${samples.length} samples`, "mean"), ...options);
  $("#sample").value = samples.reduce((a, b) => (b.rain > a.rain ? b : a)).key;
}

/** The address holds the whole view, so it can be bookmarked or passed on. */
function restoreFromAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  const keys = [...$("#sample").options].map((option) => option.value);
  if (keys.includes(saved.get("sample"))) $("#sample").value = saved.get("sample");
  $(`#objective [value=${saved.get("objective") === "error" ? "error" : "prediction"}]`).checked = true;
  const edges = ["top", "left", "bottom", "right"].map((name) => parseInt(saved.get(name), 10));
  if (edges.every(Number.isInteger)) selection = { anchor: edges.slice(0, 2), head: edges.slice(2) };
}

async function start() {
  overview = await request("api/overview");
  cards = new Cards($("#features"), overview.features);
  $("#note").textContent = overview.note;
  $("#about").textContent =
    `${overview.model} on ${overview.dataset}: ${overview.label}. Attributions are summed over the ` +
    `selected pixels, and measured from the baseline.${overview.simulated ? " The data are simulated." : ""}`;
  listSamples();
  restoreFromAddress();
  await showSample();

  document.body.style.setProperty("--segment", `${100 / view.shape[1]}% ${100 / view.shape[0]}%`);
  for (const picker of document.querySelectorAll(".picker")) {
    makePicker(picker, view.shape, () => selection, choose);
  }
  const step = (by) => {
    const { selectedIndex, length } = $("#sample");
    $("#sample").selectedIndex = (selectedIndex + by + length) % length;
    showSample().catch(report);
  };
  $("#sample").addEventListener("change", () => step(0));
  $("#previous").addEventListener("click", () => step(-1));
  $("#next").addEventListener("click", () => step(1));
  $("#objective").addEventListener("change", () => choose(selection, true));
  $("#own-scale").addEventListener("change", showMaps);
  $("#sorted").addEventListener("change", showTotals);
  $("#zoom").addEventListener("change", showTotals);
  addEventListener("hashchange", () => {
    restoreFromAddress();
    step(0);
  });
}

start().catch(report);
