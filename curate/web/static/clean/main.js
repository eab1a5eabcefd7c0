// /clean: playing cleaned frames, and answering for whole echoes.

import { annotator } from "../annotator.js";
import { Answering } from "../answering.js";
import { ask, explain, NEWS_MS, poll } from "../api.js";
import { byId, say, showLegend, tell, utc } from "../dom.js";
import { Pictures } from "../pictures.js";
import { asShown, describe, describeDisagreement, fromRuns, toRegion, withStates } from "./answers.js";
import { echoesBySize, echoPixels, isAmong, isWithin } from "./areas.js";
import { drawFrame, drawOutline, drawPicture, showKey } from "./drawing.js";
import { Frames } from "./frames.js";
import { Period } from "./period.js";
import { Selection } from "./selection.js";
import * as status from "./status.js";
import { Tools } from "./tools.js";

const PLAY_MS = 250;
// A frame that flashes by under a held key or a dragged slider has not been seen.
const SEEN_MS = 60;
const OUT_OF_VIEW = "Nothing was stored: the selection is out of view.";
const VIEWS = ["tinted", "raw", "cleaned", "twin", "answers"];

const query = new URLSearchParams(location.search);
const reviewing = query.has("review");

let period;
let selection = new Selection();
/** The frame that is drawn, or null while it loads, and since when. */
let onScreen = null;
let shownAt = 0;
let [view, lastView] = [reviewing ? "answers" : "tinted", "raw"];
let [direction, playing] = [1, false];
/** Counts what the user asks to see, so that a late reply to an earlier request is ignored. */
let requests = 0;
/** What `timer` will count as seen, if it is still on screen then. */
let [settling, timer] = [[], 0];
/** The question that made the selection, if one did, and the keys of all questions so far. */
let question = null;
const offered = [];
let asking = false;
/** The server's version of the workspace, as of the frames that are kept. */
let version;
let refresh = () => {};

const answering = new Answering({ source: "clean", inMemory: 10, revisit, onSaved: () => refresh(), onRefused: () => frames.expire() });
const { outbox } = answering;
const frames = new Frames(outbox, (id) => id === period.now.id && draw(), { review: reviewing });
const pictures = new Pictures((url) => [period.series.ground, period.now.twin].includes(url) && draw());
const tools = new Tools({ frame: () => onScreen, onPick, onStroke, onHover, onMove });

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
  const picture = [now.id, lack, ready && chosen];
  if (picture.some((one, index) => one !== settling[index])) settleSoon();
  settling = picture;
  requestAnimationFrame(() => setTimeout(prefetch));
}

function showSelection() {
  const here = onScreen && selection.in(onScreen);
  const carried = new Set(selection.parts.filter((part) => part.seen.length || part === here).map((part) => part.frame.id));
  const hasUnseen = here && here.seen.length < here.pixels.length;
  const [isInView, seen] = hasUnseen ? [isWithin(tools.map.inView, onScreen), isAmong(here.seen, onScreen)] : [];
  status.showSelection({
    pixels: here?.pixels.length ?? 0,
    unseen: hasUnseen ? here.pixels.filter((pixel) => !isInView(pixel) && !seen(pixel)).length : 0,
    frames: carried.size,
    isFull: selection.isFull,
    question,
    away: isAwayFromQuestion(),
    waiting: asking || !onScreen,
  });
  period.show(carried);
}

function onMove() {
  if (onScreen) settleSoon();
}

function settleSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = 0;
    settle();
  }, SEEN_MS);
}

/** The frame has stayed on screen, so what is in view of the selection has been seen. */
function settle() {
  if (onScreen && byId("lack").hidden && !document.hidden) selection.see(onScreen, tools.map.inView);
  selection.update();
  showSelection();
  if (!playing) period.keepInAddress(reviewing ? "&review" : "");
}

function prefetch() {
  const near = period.near(direction);
  frames.want(near.map((frame) => frame.id), period.series);
  pictures.want([period.series.ground, ...near.slice(0, view === "twin" ? undefined : 1).map((frame) => frame.twin)], []);
}

function onHover(pixel) {
  status.showCaption(period.series, period.now.time, Number.isInteger(pixel) && status.describePixel(onScreen, pixel, period.series));
}

function showView(name) {
  if (name === "twin" && period && !period.series.twin) return tell("This series has no filtered twin in the workspace.");
  if (name !== view) [view, lastView] = [name, view];
  for (const button of document.querySelectorAll("[data-do=view]")) button.ariaPressed = button.value === view;
  showKey(view);
  return period && draw();
}

// Moving in time

function moveTo(index) {
  direction = index < period.at ? -1 : 1;
  period.at = index;
  draw();
}

/** Fetch another period, and show it unless the user has gone on meanwhile. */
async function openPeriod(wanted, before = () => {}) {
  const number = (requests += 1);
  const fetched = await Period.fetch(wanted);
  if (number !== requests) return;
  setPeriod(fetched);
  before();
  draw();
}

function setPeriod(fetched) {
  period = fetched;
  selection = new Selection();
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
  return openPeriod({ series: period.series.name, time: utc(beyond) }).catch((error) => tell(explain(error)));
}

function setPlaying(wanted) {
  clearInterval(playing);
  playing = wanted && setInterval(playOn, PLAY_MS);
  say("play", playing ? "Pause" : "Play");
}

/** It waits for the frame to count as seen, so that a slow computer skips none. */
function playOn() {
  if (period.at === period.frames.length - 1) {
    setPlaying(false);
    settle();
  } else if (onScreen && !timer && !document.hidden && frames.get(period.frames[period.at + 1].id)) moveTo(period.at + 1);
}

// Selecting

function select(pixels) {
  requests += 1;
  selection = new Selection(onScreen, pixels);
  question = null;
  draw();
}

function onPick(pixels, { add, subtract }) {
  setPlaying(false);
  if (!add && !subtract) return select(pixels);
  selection.correct(onScreen, { pixels, subtract });
  return draw();
}

function onStroke(area, { subtract }) {
  setPlaying(false);
  if (onScreen) selection.correct(onScreen, { pixels: area, subtract, drawn: true });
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
  const number = (requests += 1);
  byId("question").disabled = asking = true;
  showSelection();
  try {
    await outbox.emptied();
    const { offer, message } = await ask("/api/questions", { annotator, review: reviewing, frame: query.get("frame"), skip: offered });
    if (number !== requests) return;
    if (offer) {
      offered.push(offer.key);
      scrollTo(0, 0);
      await openPeriod({ series: offer.series, time: utc(offer.time) }, () => (question = offer));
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
  selection = new Selection(frame, pixels);
  shownAt = performance.now();
  if (pixels.length) tools.lookAt(pixels);
}

function isAwayFromQuestion() {
  return Boolean(question) && question.frame !== period.now.id;
}

// Answers

function canAnswer(event, { carry = false } = {}) {
  const wasPlaying = playing;
  setPlaying(false);
  if (wasPlaying && !carry) return tell("Paused. Press again to answer for this frame.");
  if (!answering.counts(event, onScreen && byId("lack").hidden && !asking ? shownAt : Infinity)) return false;
  if (!wasPlaying) selection.see(onScreen, tools.map.inView);
  selection.update();
  return true;
}

function answerSelection(answer, event, carry) {
  if (!canAnswer(event, { carry })) return;
  // Someone who steps away to see whether a question's echo moves is still answering that question.
  const meant = selection.parts.filter(({ frame }) => carry || frame.id === onScreen.id || frame.id === question?.frame);
  const parts = meant.filter((part) => part.seen.length).map(({ frame, seen }) => ({ frame, pixels: seen, answer }));
  if (parts.length) give(parts, { confirming: false, inRun: carry && parts.length > 1 });
  else tell(meant.length ? OUT_OF_VIEW : "Select some echo first: click it, or press a for all.");
}

function confirmShown(event) {
  if (!canAnswer(event)) return;
  const { pixels, seen } = selection.in(onScreen);
  const shownFirst = showWhatIsConfirmed();
  if (shownFirst) return tell(`Nothing was stored. This is ${shownFirst}: press again if it is right.`);
  if (pixels.length && !seen.length) return tell(OUT_OF_VIEW);
  if (onScreen.lit.length) give(asShown(onScreen, pixels.length ? seen : onScreen.lit), { confirming: true, inRun: false });
  if (!pixels.length && !asking && period.at < period.frames.length - 1) moveTo(period.at + 1);
}

/** Bring into view what "right as shown" would answer. Returns what that is, if it was not in view. */
function showWhatIsConfirmed() {
  if (isAwayFromQuestion()) {
    moveTo(period.frames.findIndex((frame) => frame.id === question.frame));
    return "the frame that was asked about";
  }
  if (!["tinted", "cleaned"].includes(view)) {
    showView("tinted");
    return "the frame as cleaned";
  }
  const isCropped = (tools.map.zoom > 1 || scrollY > 0) && !onScreen.lit.every(isWithin(tools.map.inView, onScreen));
  if (!isCropped || selection.in(onScreen).pixels.length) return "";
  tools.map.zoomBy(0);
  scrollTo(0, 0);
  return "the whole frame";
}

function give(parts, { confirming, inRun }) {
  const changes = parts.map(withStates);
  const was = { period, at: period.at, selection, question };
  const randomFrame = question?.reason === "random" && question.frame;
  const regions = changes.map((change) => toRegion(change, { reviewing, sampled: change.frame.id === randomFrame }));

  function paint(side) {
    setPlaying(false);
    requests += 1;
    if (period !== was.period) setPeriod(was.period);
    for (const change of changes) {
      frames.patch(change.frame, change.pixels, change[side]);
      period.frames.find((frame) => frame.id === change.frame.id).answered = side === "after";
    }
    [selection, question] = side === "before" ? [was.selection, was.question] : [new Selection(), null];
    moveTo(was.at);
  }

  const [text, where] = [describe(parts, { confirming }), { series: period.series.name, time: period.now.time }];
  const source = reviewing ? "review" : confirming ? "confirm" : "clean";
  answering.give({ source, in_run: inRun, regions }, { text, where, undo: () => paint("before"), redo: () => paint("after") });
  paint("after");
  tell(`Answered ${text}.${describeDisagreement(changes)}`, { calm: true });
  if (was.question) nextQuestion();
}

async function revisit(where) {
  frames.expire();
  await openPeriod({ series: where.series, time: utc(where.time) });
}

// Keeping up with the server

async function fetchNews() {
  try {
    const news = await ask(`/api/cleaning?${new URLSearchParams({ series: period.series.name })}`);
    if (news.series.name === period.series.name && JSON.stringify(news.series) !== JSON.stringify(period.series)) {
      tools.open(Object.assign(period.series, news.series));
      draw();
    }
    if (version !== undefined && version !== news.version) frames.expire();
    ({ version } = news);
    status.showEstimates(news);
    answering.showTrouble("");
  } catch (error) {
    answering.showTrouble(explain(error));
    version = "unknown";
  }
  return NEWS_MS;
}

// Start

const actions = {
  ...Object.fromEntries(VIEWS.map((name) => [name, () => showView(name)])),
  ...Object.fromEntries(["echo", "brush", "lasso"].map((name) => [name, () => tools.choose(name)])),
  confirm: confirmShown,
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
};

const keys = {
  ...Object.fromEntries(VIEWS.map((name, index) => [index + 1, name])),
  arrowleft: "earlier", arrowright: "later", ",": "earlier", ".": "later", " ": "play", enter: "confirm",
  arrowdown: "smaller", arrowup: "larger", a: "all", escape: "clear", v: "flip", q: "question",
  e: "echo", b: "brush", l: "lasso", x: "subtract", "+": "zoomIn", "=": "zoomIn", "-": "zoomOut",
};

showView(view);
if (reviewing) say("question-name", "Next dispute");
byId("reviewing").hidden = byId("in-review").disabled = !reviewing;
await outbox.emptied();
const { series } = byId("app").dataset;
const asked = [...query].filter(([name, value]) => value && ["time", "from", "to"].includes(name));
await openPeriod({ series, ...Object.fromEntries(asked) }).catch((error) => {
  tell(explain(error));
  return openPeriod({ series });
});
refresh = poll(fetchNews);
answering.listen({ actions, keys, repeatable: ["earlier", "later", "zoomIn", "zoomOut"], onAnswer: answerSelection, onTrained: refresh });
document.querySelector("[name=series]").addEventListener("input", () => (byId("from").value = byId("to").value = ""));
byId("position").addEventListener("input", (event) => {
  setPlaying(false);
  moveTo(event.target.valueAsNumber);
});
addEventListener("scroll", onMove, { passive: true });
addEventListener("visibilitychange", onMove);
if (!asked.length && (reviewing || query.has("queue"))) nextQuestion();
