// /label and /review: from keys to answers, and from cards to what is on screen.

import { ask, explain, randomId } from "../api.js";
import { Filmstrip } from "./filmstrip.js";
import { cardsOf, Cards } from "./cards.js";
import { Outbox } from "../outbox.js";
import { Pictures } from "../pictures.js";
import * as status from "./status.js";
import { loopOf, Viewer } from "./viewer.js";

const DECODED_CARDS = 5;
const DETAILED_CARDS = 16;
const DWELL_MS = 150;
const OPPOSITE = { y: "n", n: "y" };

const byId = (id) => document.getElementById(id);
const query = new URLSearchParams(location.search);
const { workspace } = byId("app").dataset;
const reviewing = byId("app").dataset.mode === "review";
const mode = reviewing ? "review" : query.has("settled") ? "settled" : "queue";
const annotator = tidy(query.get("annotator")) || localStorage.getItem("curate.annotator") || (await askName());
localStorage.setItem("curate.annotator", annotator);

/** Answers given or taken back on this page, which are newer than what the cards say. */
const answers = new Map();
const answerOf = (member) => (answers.has(member.id) ? answers.get(member.id) : member.mine);
const undoable = [];
let undoing = 0;
let undone = Promise.resolve();

/** `card` is the current one; `onScreen` is its member whose picture is drawn, or null while that loads. */
let card;
let onScreen = null;
let walking = false;
let drawnAt = 0;
let dwell = 0;

const pictures = new Pictures((url) => {
  if (card && !onScreen && url === frameOf(card, film.cursor)) return draw();
  viewer.arrived(url);
  if (onScreen) film.arrived(url);
});
const viewer = new Viewer(pictures);
const film = new Filmstrip(pictures, { answerOf, onMove: moveCursor });
const outbox = new Outbox(workspace, { onChange: showSaving, onRefused });
const cards = new Cards({ workspace, annotator, mode }, { unsaved, onChange: onNews });

function tidy(name) {
  return [...(name ?? "").replace(/\p{Cc}|\p{Cs}/gu, " ").trim()].slice(0, 100).join("").trim();
}

function askName(suggestion = "") {
  const dialog = byId("naming");
  byId("name").value = suggestion;
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(tidy(byId("name").value) || askName(suggestion)), { once: true });
  });
}

function unsaved() {
  return outbox.gestures.flatMap((gesture) => gesture.answers?.map((one) => one.candidate) ?? []);
}

function frameOf({ strip }, index) {
  return strip.frames[strip.members[index].frame].url;
}

// What is on screen

function showCard(cursor) {
  card = cards.card;
  walking = false;
  film.open(card?.strip, cursor ?? card?.at);
  for (const id of ["work", "episode"]) byId(id).hidden = !card;
  byId("rest").hidden = Boolean(card);
  if (!card) status.showRest(cards);
  else if (scrollY) scrollTo(0, 0);
  draw();
}

function draw() {
  const ready = card && pictures.get(frameOf(card, film.cursor));
  onScreen = ready ? card.strip.members[film.cursor] : null;
  byId("app").classList.toggle("loading", !ready);
  if (ready) {
    status.showFacts(card, onScreen, answerOf(onScreen));
    viewer.show(card.strip, onScreen);
    film.draw();
    byId("candidate").dataset.candidate = onScreen.id;
    if (reviewing) showOpinions();
  } else {
    viewer.stop();
    delete byId("candidate").dataset.candidate;
  }
  // Someone who answers at once has no use for the loop, so that is fetched only after a moment.
  drawnAt = performance.now();
  clearTimeout(dwell);
  dwell = setTimeout(prefetch, DWELL_MS + 1);
  if (ready) requestAnimationFrame(() => setTimeout(prefetch));
  else prefetch();
}

function prefetch() {
  if (!card) return;
  const loops = performance.now() - drawnAt >= DWELL_MS;
  const { coming } = cards;
  const parts = (one, at = one.at) => [frameOf(one, at), one.strip.members[at].twin, one.strip.tiles];
  const loop = (one, at = one?.at) => (loops && one ? loopOf(one.strip, one.strip.members[at]).map((frame) => frame.url) : []);
  const [near, previous] = [coming.slice(0, DECODED_CARDS), cards.trail[cards.position - 1]];
  pictures.want(
    [
      ...parts(card, film.cursor),
      ...near.map((one) => frameOf(one, one.at)),
      ...loop(card, film.cursor),
      ...near.flatMap((one) => parts(one)),
      ...(previous ? parts(previous) : []),
    ],
    [
      ...coming.map((one) => frameOf(one, one.at)),
      ...loop(coming[0]),
      ...coming.slice(0, DETAILED_CARDS).flatMap((one) => parts(one)),
    ],
  );
}

function moveCursor(index) {
  if (!card) return;
  walking = true;
  film.moveTo(Math.min(Math.max(index, 0), card.strip.members.length - 1));
  draw();
}

async function showOpinions({ asked = false } = {}) {
  const member = onScreen;
  try {
    const opinions = await ask(`/api/candidates/${member.id}/opinions`);
    if (member !== onScreen) return;
    if (reviewing) status.showAnswers(opinions.answers);
    if (asked || card.reason === "contradicted" || card.reason === "chosen") status.showOpinion(opinions);
  } catch (error) {
    if (asked) status.tell(explain(error));
  }
}

function showSaving() {
  status.showSaving(outbox);
  status.warn(outbox.trouble || cards.trouble);
  if (!card && !outbox.gestures.length) cards.refill();
}

function onNews() {
  status.warn(outbox.trouble || cards.trouble);
  if (cards.news) status.showProgress(cards.news.progress, mode);
  if (card) prefetch();
  else showCard();
}

function onRefused(ids) {
  for (const id of ids) forget(id, null);
  status.tell(`${ids.length} not stored: the frame was replaced after it was shown. It will come round again.`);
}

// Answers

function canAnswer() {
  if (card && (!onScreen || undoing)) status.tell("That key did not count: the picture had not loaded.");
  return onScreen && !undoing;
}

function answerOne(answer) {
  if (!canAnswer()) return;
  const stay = walking;
  give([[film.cursor, answer]], { inRun: false });
  goOn(stay);
}

function answerRun(answer) {
  if (!canAnswer()) return;
  if (card.strip.members.length === 1) return answerOne(answer);
  const given = film.run().map((index) => [index, film.exceptions.has(index) ? OPPOSITE[answer] : answer]);
  if (!given.some(([, one]) => one)) return status.tell("No frame for a run: scroll the filmstrip into view.");
  const stay = Boolean(film.part);
  give(given.filter(([, one]) => one), { inRun: true });
  film.clearMarks();
  goOn(stay);
}

function give(given, { inRun }) {
  const members = given.map(([index]) => card.strip.members[index]);
  const gesture = {
    id: randomId(),
    annotator,
    source: reviewing ? "review" : "page",
    in_run: inRun,
    answers: members.map(({ id, stamp }, index) => {
      return { candidate: id, stamp, answer: given[index][1], sampled: id === card.id && card.reason === "random" };
    }),
  };
  const before = members.map((member) => [member.id, answerOf(member), cards.answered.has(member.id)]);
  undoable.push({ id: gesture.id, card, before, cursor: film.cursor, exceptions: new Set(film.exceptions) });
  remember(gesture);
  outbox.add(gesture);
  status.notePace(members.length);
}

function remember(gesture) {
  for (const { candidate, answer } of gesture.answers) {
    answers.set(candidate, { answer, inRun: gesture.in_run });
    cards.answered.add(candidate);
  }
}

function forget(id, earlier, stillAnswered = false) {
  answers.set(id, earlier);
  if (!stillAnswered) cards.answered.delete(id);
}

/** To the next card; or, to `stay` in this episode, to its next frame without an answer. */
function goOn(stay) {
  const open = card.strip.members.flatMap((member, index) => (answerOf(member) ? [] : [index]));
  const offered = cards.answered.has(card.id) ? undefined : card.at;
  const next = (stay ? (open.find((index) => index > film.cursor) ?? offered ?? open[0]) : offered) ?? null;
  if (next !== null) return moveCursor(next);
  cards.advance();
  showCard();
}

function undo() {
  const last = undoing ? undefined : undoable.pop();
  if (!last) {
    undoing += 1;
    undone = undone.then(undoEarlier).catch((error) => status.tell(explain(error))).finally(() => (undoing -= 1));
    return;
  }
  outbox.add({ id: last.id, annotator, undo: true });
  for (const one of last.before) forget(...one);
  cards.goTo(last.card);
  showCard(last.cursor);
  walking = last.cursor !== last.card.at;
  film.exceptions = last.exceptions;
  film.refresh();
}

/** Undo what was done before this page opened, which only the server remembers. */
async function undoEarlier() {
  const name = new URLSearchParams({ annotator });
  if (!(await outbox.emptied())) return status.tell("Undoing further needs the server.");
  const last = await ask(`/api/gestures/last?${name}`);
  if (!last) return status.tell("There is nothing left to undo.");
  outbox.add({ id: last.id, annotator, undo: true });
  await outbox.emptied();
  const [earlier] = cardsOf(await ask(`/api/candidates/${last.candidates[0]}?${name}`));
  for (const id of last.candidates) forget(id, earlier.strip.members.find((member) => member.id === id)?.mine);
  cards.goTo({ ...earlier, reason: last.sampled ? "random" : "undone" });
  showCard();
}

// Keys and buttons

function step(by) {
  cards.step(by);
  showCard();
}

const actions = {
  y: () => answerOne("y"),
  n: () => answerOne("n"),
  unsure: () => answerOne("unsure"),
  runY: () => answerRun("y"),
  runN: () => answerRun("n"),
  runUnsure: () => answerRun("unsure"),
  undo,
  previous: () => step(-1),
  next: () => step(1),
  earlier: () => moveCursor(film.cursor - 1),
  later: () => moveCursor(film.cursor + 1),
  up: () => moveCursor(film.cursor - film.columns),
  down: () => moveCursor(film.cursor + film.columns),
  except: () => film.except(),
  mark: () => film.togglePart(),
  clear: () => film.clearMarks(),
  pause: () => viewer.togglePause(),
  opinion: () => onScreen && showOpinions({ asked: true }),
  help: () => (byId("help").open ? byId("help").close() : byId("help").showModal()),
  again() {
    cards.passed.clear();
    cards.refill();
  },
  async rename() {
    localStorage.setItem("curate.annotator", await askName(annotator));
    query.delete("annotator");
    location.replace(`${location.pathname}?${query}`);
  },
};

const KEYS = {
  y: "y", n: "n", u: "unsure", z: "undo", backspace: "undo", arrowleft: "previous", arrowright: "next",
  ",": "earlier", ".": "later", arrowup: "up", arrowdown: "down", x: "except", s: "mark", escape: "clear",
  " ": "pause", m: "opinion", "?": "help",
};
const SHIFTED = { y: "runY", n: "runN", u: "runUnsure" };
const REPEATABLE = ["previous", "next", "earlier", "later", "up", "down"];

addEventListener("keydown", (event) => {
  // Shift is asked for by itself, so that Caps Lock cannot turn one answer into a run.
  const key = event.key?.toLowerCase();
  const action = (event.shiftKey && SHIFTED[key]) || KEYS[key];
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const dialog = document.querySelector("dialog[open]");
  if (!action || modified || (dialog && !(dialog.id === "help" && action === "help"))) return;
  if (key === " " && event.target.matches("button")) return;
  event.preventDefault();
  if (!event.repeat || REPEATABLE.includes(action)) actions[action]();
});

addEventListener("click", (event) => {
  const control = event.target.closest("[data-do]");
  if (event.detail) control?.blur();
  actions[control?.dataset.do]?.();
});

addEventListener("beforeunload", (event) => {
  if (outbox.gestures.length && !outbox.durable) event.preventDefault();
});

// Start

byId("who").textContent = annotator;
byId("answers").hidden = !reviewing;
status.showSaving(outbox);
outbox.send();
await outbox.emptied();
const lastById = new Map(outbox.gestures.map((gesture) => [gesture.id, gesture]));
for (const gesture of lastById.values()) {
  if (gesture.annotator === annotator && !gesture.undo) remember(gesture);
}
if (query.has("candidate")) {
  const path = `/api/candidates/${encodeURIComponent(query.get("candidate"))}?${new URLSearchParams({ annotator })}`;
  await ask(path).then((reply) => cards.trail.push(...cardsOf(reply)), (error) => status.tell(explain(error)));
}
cards.keepFilled();
