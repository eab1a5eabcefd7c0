// /clean: playing cleaned frames, and answering for whole echoes.

import { annotator } from "../annotator.js";
import { ask, explain, pause, randomId } from "../api.js";
import { byId, say, showLegend, tell, utc, warn } from "../dom.js";
import { bindKeys } from "../keys.js";
import { Outbox } from "../outbox.js";
import { Pictures } from "../pictures.js";
import { followTraining, retrain } from "../training.js";
import { UndoStack } from "../undo.js";
import { asShown, describe, fromRuns, toRegion, withStates } from "./answers.js";
import { drawFrame, drawOutline, drawPicture } from "./drawing.js";
import { Frames } from "./frames.js";
import { Period } from "./period.js";
import { echoesBySize, echoPixels, Selection } from "./selection.js";
import * as status from "./status.js";
import { Tools } from "./tools.js";

const PLAY_MS = 250;
const HEARTBEAT_MS = 2000;
// A frame that flashes by under a held key or a dragged slider has not been seen.
const SEEN_MS = 60;
const VIEWS = ["tinted", "raw", "cleaned", "twin", "answers"];

const query = new URLSearchParams(location.search);
const reviewing = query.has("review");

let period;
let selection;
/** The frame that is drawn, or null while it loads, and since when. */
let onScreen = null;
let shownAt = 0;
let [view, lastView] = [reviewing ? "answers" : "tinted", "raw"];
let [direction, playing, travels] = [1, false, 0];
/** The picture that `timer` will count as seen. */
let [settling, timer] = ["", 0];
/** The queue's offer that the selection began as, and the keys of those already offered here. */
let question = null;
const offered = [];
let asking = false;
let wakeHeartbeat = () => {};

const outbox = new Outbox(byId("app").dataset.workspace, { onChange: onDelivery, onRefused: () => frames.expire() });
const undoStack = new UndoStack(outbox, { source: "clean", revisit, inMemory: 10 });
const frames = new Frames(outbox, (id) => id === period.now.id && draw());
const pictures = new Pictures((url) => [period.series.ground, period.now.twin].includes(url) && draw());
const tools = new Tools({ frame: () => onScreen, onPick, onStroke, onHover });

// What is on screen

function draw() {
  const { series, now } = period;
  const [frame, ground] = [frames.get(now.id), pictures.get(series.ground)];
  const ready = (ground && frame) || null;
  if (ready?.id !== onScreen?.id) shownAt = performance.now();
  if (question?.runs && ready?.id === question.frame) showQuestion(ready);
  onScreen = ready;
  const chosen = ready ? selection.in(ready).pixels : [];
  const twin = view === "twin" && pictures.get(now.twin);
  if (ready && view !== "twin") drawFrame(ready, series, { view, ground, chosen });
  else if (ready) drawPicture(twin);
  drawOutline(chosen, series);

  const lack = !ready ? frames.trouble || "Loading…" : view === "twin" && !twin && `${series.twin}: ${now.twin ? "not loaded" : "none at this time"}`;
  say("lack", lack || "").hidden = !lack;
  if (ready) byId("map").dataset.frame = now.id;
  else delete byId("map").dataset.frame;
  if (ready) now.answered = status.showFrame(ready, series) > 0;
  else status.clearFrame();
  status.showCaption(series, now.time);
  showSelection();
  const picture = [now.id, chosen.length, travels, lack].join();
  if (picture !== settling) {
    clearTimeout(timer);
    [settling, timer] = [picture, setTimeout(settle, SEEN_MS)];
  }
  requestAnimationFrame(() => setTimeout(prefetch));
}

function showSelection() {
  const here = onScreen && selection.in(onScreen);
  const carried = new Set([...selection.seen, ...(here?.pixels.length ? [here] : [])].map((part) => part.frame.id));
  status.showSelection({ pixels: here?.pixels.length ?? 0, frames: carried.size, question, waiting: asking || !onScreen });
  period.show(carried);
}

/** The frame has stayed on screen. */
function settle() {
  if (onScreen && byId("lack").hidden && !document.hidden) selection.in(onScreen).seen = true;
  if (!playing) period.keepInAddress(reviewing ? "&review" : "");
}

function prefetch() {
  const near = period.near(direction);
  frames.want(near.map((frame) => frame.id));
  pictures.want([period.series.ground, ...near.slice(0, view === "twin" ? undefined : 1).map((frame) => frame.twin)], []);
}

function onHover(pixel) {
  status.showCaption(period.series, period.now.time, Number.isInteger(pixel) && status.describePixel(onScreen, pixel, period.series));
}

function showView(name) {
  if (name === "twin" && period && !period.series.twin) return tell("This series has no filtered twin in the workspace.");
  if (name !== view) [view, lastView] = [name, view];
  for (const button of document.querySelectorAll("[data-do=view]")) button.ariaPressed = button.value === view;
  return period && draw();
}

// Moving in time

function moveTo(index) {
  direction = index < period.at ? -1 : 1;
  period.at = index;
  draw();
}

/** Fetch another period, and show it unless the user has gone on meanwhile. */
async function travel(wanted, before = () => {}) {
  const number = (travels += 1);
  const fetched = await Period.fetch(wanted);
  if (number !== travels) return;
  show(fetched);
  before();
  draw();
}

function show(fetched) {
  period = fetched;
  selection = new Selection(period.series);
  question = null;
  if (view === "twin" && !period.series.twin) showView("tinted");
  period.open();
  tools.open(period.series);
  showLegend(period.series);
  prefetch();
}

function step(by, event) {
  setPlaying(false);
  if (period.frames[period.at + by]) return moveTo(period.at + by);
  const beyond = by < 0 ? period.earlier : period.later;
  const side = by < 0 ? "first" : "last";
  if (beyond === null) return tell(`This is the ${side} frame of the series.`, { calm: true });
  if (!selection.isEmpty || event.repeat) return tell(`This is the ${side} frame of the period.`, { calm: true });
  return travel({ series: period.series.name, time: utc(beyond) }).catch((error) => tell(explain(error)));
}

function setPlaying(wanted) {
  clearInterval(playing);
  playing = wanted && setInterval(playOn, PLAY_MS);
  say("play", playing ? "Pause" : "Play");
}

function playOn() {
  if (period.at === period.frames.length - 1) {
    setPlaying(false);
    settle();
  } else if (onScreen && !document.hidden && frames.get(period.frames[period.at + 1].id)) moveTo(period.at + 1);
}

// Selecting

function select(pixels) {
  travels += 1;
  selection = new Selection(period.series);
  if (pixels.length) selection.take(onScreen, pixels);
  question = null;
  draw();
}

function onPick(pixels, { add, subtract }) {
  setPlaying(false);
  if (!add && !subtract) return select(pixels);
  selection.change(onScreen, pixels, { subtract });
  return draw();
}

function onStroke(area, how) {
  setPlaying(false);
  if (onScreen) selection.stroke(onScreen, area, how);
  draw();
}

function selectNextEcho(by) {
  if (!onScreen?.lit.length) return;
  const [order, { pixels }] = [echoesBySize(onScreen), selection.in(onScreen)];
  const index = pixels.length ? order.indexOf(onScreen.echo[pixels[0]]) + by : 0;
  select(echoPixels(onScreen, order.at(index % order.length)));
}

// Questions

async function nextQuestion() {
  if (asking) return;
  setPlaying(false);
  const number = (travels += 1);
  byId("question").disabled = asking = true;
  showSelection();
  try {
    await outbox.emptied();
    const { offer, message } = await ask("/api/questions", { annotator, review: reviewing, skip: offered });
    if (number !== travels) return;
    if (offer) {
      offered.push(offer.key);
      scrollTo(0, 0);
      await travel({ series: offer.series, time: utc(offer.time) }, () => (question = offer));
    } else {
      if (question) select([]);
      offered.length = 0;
      tell(message, { calm: true });
    }
  } catch (error) {
    tell(explain(error));
  } finally {
    byId("question").disabled = asking = false;
    showSelection();
  }
}

/** Select the offered region, now that its frame is here, and come close enough to judge it. */
function showQuestion(frame) {
  const pixels = fromRuns(frame, question.runs);
  question.runs = null;
  selection = new Selection(period.series).take(frame, pixels);
  shownAt = performance.now();
  if (pixels.length) tools.lookAt(pixels);
}

// Answers

function canAnswer(event, { carry = false } = {}) {
  const wasPlaying = playing;
  setPlaying(false);
  if (wasPlaying && !carry) return tell("Paused. Press again to answer for this frame.");
  if (!onScreen || !byId("lack").hidden || asking || undoStack.busy || event.timeStamp < shownAt) {
    return tell("That key did not count: the picture had not loaded.");
  }
  selection.in(onScreen).seen ||= !wasPlaying;
  return true;
}

function answerSelection(answer, event, { carry }) {
  if (!canAnswer(event, { carry })) return;
  const parts = (carry ? selection.seen : [selection.in(onScreen)]).filter((part) => part.pixels.length);
  if (parts.length) give(parts.map(({ frame, pixels }) => ({ frame, pixels, answer })), { confirming: false });
  else tell("Select some echo first: click it, or press a for all.");
}

function confirmShown(event) {
  if (!canAnswer(event)) return;
  if (!["tinted", "cleaned"].includes(view)) {
    showView("tinted");
    return tell("Nothing was stored. This is the frame as cleaned: press again if it is right.");
  }
  const { pixels } = selection.in(onScreen);
  if (onScreen.lit.length) give(asShown(onScreen, pixels.length ? pixels : onScreen.lit), { confirming: true });
  if (!pixels.length && !asking && period.at < period.frames.length - 1) moveTo(period.at + 1);
}

function give(parts, { confirming }) {
  const [id, changes] = [randomId(), parts.map(withStates)];
  const was = { period, at: period.at, selection, question };
  const randomFrame = question?.reason === "random" && question.frame;
  const regions = changes.map((change) => toRegion(change, { reviewing, sampled: change.frame.id === randomFrame }));

  function paint(side) {
    setPlaying(false);
    travels += 1;
    if (period !== was.period) show(was.period);
    for (const change of changes) {
      frames.patch(change.frame, change.pixels, change[side]);
      period.frames.find((frame) => frame.id === change.frame.id).answered = side === "after";
    }
    [selection, question] = side === "before" ? [was.selection, was.question] : [new Selection(period.series), null];
    moveTo(was.at);
  }

  const [text, where] = [describe(parts, period.now.time, { confirming }), { series: period.series.name, time: period.now.time }];
  undoStack.add({ id, text, where, undo: () => paint("before"), redo: () => paint("after") });
  const source = reviewing ? "review" : confirming ? "confirm" : "clean";
  outbox.add({ id, annotator, source, in_run: !confirming && parts.length > 1, regions });
  paint("after");
  tell(`Answered ${text}.`, { calm: true });
  if (was.question) nextQuestion();
}

async function revisit({ where }) {
  frames.expire();
  await travel({ series: where.series, time: utc(where.time) });
}

// Keeping up with the server

function onDelivery() {
  warn(outbox.trouble);
  if (!outbox.gestures.length) wakeHeartbeat();
}

async function keepFresh() {
  for (let version; ; ) {
    const woken = new Promise((resolve) => (wakeHeartbeat = resolve));
    try {
      const news = await ask(`/api/cleaning?${new URLSearchParams({ series: period.series.name })}`);
      if (news.series.name === period.series.name && JSON.stringify(news.series) !== JSON.stringify(period.series)) {
        tools.open(Object.assign(period.series, news.series));
        draw();
      }
      if (version !== undefined && version !== news.version) frames.expire();
      ({ version } = news);
      status.showEstimates(news);
      warn(outbox.trouble);
    } catch (error) {
      warn(explain(error));
      version = "unknown";
    }
    await Promise.race([pause(HEARTBEAT_MS), woken]);
  }
}

// Start

const actions = {
  ...Object.fromEntries(VIEWS.map((name) => [name, () => showView(name)])),
  ...Object.fromEntries(["echo", "brush", "lasso"].map((name) => [name, () => tools.choose(name)])),
  y: (event) => answerSelection("y", event, { carry: false }),
  n: (event) => answerSelection("n", event, { carry: false }),
  unsure: (event) => answerSelection("unsure", event, { carry: false }),
  runY: (event) => answerSelection("y", event, { carry: true }),
  runN: (event) => answerSelection("n", event, { carry: true }),
  runUnsure: (event) => answerSelection("unsure", event, { carry: true }),
  confirm: confirmShown,
  undo: () => undoStack.undo(),
  redo: () => undoStack.redo(),
  earlier: (event) => step(-1, event),
  later: (event) => step(1, event),
  play() {
    if (!playing && period.at === period.frames.length - 1) moveTo(0);
    setPlaying(!playing);
    settle();
  },
  view: (event) => showView(event.target.closest("button").value),
  flip: () => showView(lastView),
  tool: (event) => tools.choose(event.target.closest("button").value),
  subtract: () => tools.toggleSubtracting(),
  all: () => onScreen && select(onScreen.lit),
  clear: () => select([]),
  smaller: () => selectNextEcho(1),
  larger: () => selectNextEcho(-1),
  zoomIn: () => tools.map.zoomBy(1.5),
  zoomOut: () => tools.map.zoomBy(1 / 1.5),
  question: nextQuestion,
  retrain: () => retrain(outbox),
};

const keys = {
  ...Object.fromEntries(VIEWS.map((name, index) => [index + 1, name])),
  arrowleft: "earlier", arrowright: "later", ",": "earlier", ".": "later", " ": "play", enter: "confirm",
  arrowdown: "smaller", arrowup: "larger", a: "all", escape: "clear", v: "flip", q: "question",
  e: "echo", b: "brush", l: "lasso", x: "subtract", "+": "zoomIn", "=": "zoomIn", "-": "zoomOut",
};

showView(view);
if (reviewing) say("question-name", "Next dispute");
outbox.send();
await outbox.emptied();
const { series } = byId("app").dataset;
const asked = [...query].filter(([name, value]) => value && ["time", "from", "to"].includes(name));
await travel({ series, ...Object.fromEntries(asked) }).catch((error) => {
  tell(explain(error));
  return travel({ series });
});
bindKeys(actions, { keys, repeatable: ["earlier", "later", "zoomIn", "zoomOut"] });
document.querySelector("[name=series]").addEventListener("input", () => (byId("from").value = byId("to").value = ""));
byId("position").addEventListener("input", (event) => {
  setPlaying(false);
  moveTo(event.target.valueAsNumber);
});
if (!asked.length && (reviewing || query.has("queue"))) nextQuestion();
keepFresh();
followTraining(() => wakeHeartbeat());
