// /label and /review: from keys to answers, and from cards to what is on screen.

import { annotator } from "../annotator.js";
import { Answering } from "../answering.js";
import { ask, explain } from "../api.js";
import { ANSWERS, byId, counted, tell, utc } from "../dom.js";
import { Pictures } from "../pictures.js";
import { Answers } from "./answers.js";
import { Cards } from "./cards.js";
import { Filmstrip } from "./filmstrip.js";
import * as status from "./status.js";
import { loopOf, Viewer } from "./viewer.js";

const DECODED_CARDS = 5;
const DETAILED_CARDS = 16;
const DWELL_MS = 150;
const OPPOSITE = { y: "n", n: "y" };

const query = new URLSearchParams(location.search);
const reviewing = byId("app").dataset.mode === "review";
const mode = reviewing ? "review" : query.has("settled") ? "settled" : "queue";

/** `card` is the current one; `onScreen` is its member whose picture is drawn, or null while that loads. */
let card;
let onScreen = null;
/** Whether the user has moved along the filmstrip. An answer then stays in this episode. */
let walking = false;
let drawnAt = 0;
/** The timer that fetches the loop, once a card has been on screen for a moment. */
let dwell = 0;

const answers = new Answers();
const isOpen = (member) => (reviewing ? answers.of(member).waiting : !answers.of(member).mine);
const pictures = new Pictures((url) => {
  if (card && !onScreen && url === frameOf(card, film.cursor)) return draw();
  viewer.arrived(url);
  if (onScreen) film.arrived(url);
});
const viewer = new Viewer(pictures);
const film = new Filmstrip(pictures, { answers, reviewing, onMove: moveCursor });
const onSaved = () => (reviewing || !card) && cards.refill();
const answering = new Answering({ source: reviewing ? "review" : "page", inMemory: 500, revisit, onSaved, onRefused });
const { outbox } = answering;
const cards = new Cards(outbox, answers, { mode, onChange: onNews });

function frameOf({ strip }, index) {
  return strip.frames[strip.members[index].frame].url;
}

// What is on screen

function showCard(cursor) {
  card = cards.card;
  walking = false;
  film.open(card?.strip, cursor ?? card?.at);
  byId("episode").hidden = !card;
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
    status.clearOpinion();
    status.showFacts(card, onScreen, answers.of(onScreen));
    viewer.show(card.strip, onScreen);
    film.showCursor();
    byId("candidate").dataset.candidate = onScreen.id;
    if (reviewing && ["contradicted", "chosen"].includes(card.reason)) showOpinion();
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

async function showOpinion() {
  const member = onScreen;
  try {
    const opinion = await ask(`/api/candidates/${member.id}/opinions`);
    if (member === onScreen) status.showOpinion(opinion);
  } catch (error) {
    tell(explain(error));
  }
}

function onNews() {
  answering.showTrouble(cards.trouble);
  if (cards.news) status.showProgress(cards.news, mode);
  if (!card) return showCard();
  if (onScreen) status.showFacts(card, onScreen, answers.of(onScreen));
  film.refresh();
  prefetch();
}

function onRefused(ids) {
  for (const id of ids) cards.answered.delete(id);
  cards.refill();
}

// Answers

function canAnswer(event) {
  if (!card) return tell("That key did not count: there is nothing on screen to answer.");
  if (!answering.counts(event, onScreen ? drawnAt : Infinity)) return false;
  if (onScreen.id !== card.id || card.reason === "chosen" || card.overtaken || isOpen(onScreen) || cards.gave(card.id)) return true;
  // It has been answered elsewhere since it was dealt. Skip it once: a user who then comes back to
  // it has seen that answer, and may change it.
  card.overtaken = true;
  tell(`That key did not count: this one was ${reviewing ? "settled" : "answered"} in another window meanwhile.`);
  cards.advance();
  showCard();
  return false;
}

function onAnswer(answer, event, isRun) {
  if (!canAnswer(event)) return;
  if (!isRun || card.strip.members.length === 1) return give([[film.cursor, answer]], { inRun: false, stay: walking });
  const given = film.run().map((index) => [index, film.exceptions.has(index) ? OPPOSITE[answer] : answer]).filter(([, one]) => one);
  if (given.length) give(given, { inRun: true, stay: Boolean(film.part) });
  else tell(`No frame for a run: ${reviewing ? "none of those in view is disputed" : "scroll the filmstrip into view"}.`);
}

function give(given, { inRun, stay }) {
  const [its, marks] = [card, film.marks];
  const changes = given.map(([index, answer]) => {
    const member = its.strip.members[index];
    const before = answers.of(member);
    return { member, before, after: { ...before, mine: { answer, inRun }, waiting: false }, again: cards.answered.has(member.id) };
  });
  const sent = changes.map(({ member, before, after }) => ({
    candidate: member.id,
    stamp: member.stamp,
    answer: after.mine.answer,
    sampled: member.id === its.id && its.reason === "random",
    seen: { mine: before.mine, others: before.check },
  }));

  function apply() {
    for (const { member, after } of changes) {
      answers.set(member, after);
      cards.answer(member.id);
    }
    if (inRun) film.clearMarks();
    goOn(stay);
  }

  function back() {
    cards.goTo(its);
    showCard(marks.cursor);
    walking = marks.cursor !== its.at;
    film.marks = marks;
  }

  answering.give({ in_run: inRun, answers: sent }, {
    text: describe(sent, its.strip.frames[changes[0].member.frame].time),
    where: { candidate: sent[0].candidate, sampled: sent[0].sampled },
    undo() {
      for (const { member, before, again } of changes) {
        answers.set(member, before);
        if (!again) cards.answered.delete(member.id);
      }
      back();
    },
    redo() {
      back();
      apply();
    },
  });
  status.notePace(sent.length);
  apply();
}

function describe(sent, time) {
  if (sent.length === 1) return `“${ANSWERS[sent[0].answer]}” for ${utc(time)}`;
  const tally = Object.keys(ANSWERS).map((answer) => [sent.filter((one) => one.answer === answer).length, ANSWERS[answer]]);
  return `a run of ${counted(sent.length, "frame")} from ${utc(time)} (${tally.filter(([some]) => some).map((pair) => pair.join(" ")).join(", ")})`;
}

/** Go to the next card. To `stay` in this episode, go to its next frame that needs an answer. */
function goOn(stay) {
  const open = card.strip.members.flatMap((member, index) => (isOpen(member) ? [index] : []));
  const offered = cards.answered.has(card.id) || !open.includes(card.at) ? undefined : card.at;
  const next = (stay ? (open.find((index) => index > film.cursor) ?? offered ?? open[0]) : offered) ?? null;
  if (next !== null) return moveCursor(next);
  cards.advance();
  showCard();
}

/** Show a gesture from before this page opened, after it has been undone or redone. */
async function revisit(where) {
  const earlier = await cards.fetch(where.candidate);
  for (const member of earlier.strip.members) {
    if (isOpen(member)) cards.answered.delete(member.id);
  }
  cards.goTo({ ...earlier, reason: where.sampled ? "random" : "undone", overtaken: true });
  showCard();
}

// Keys and buttons

function step(by) {
  cards.step(by);
  showCard();
}

const actions = {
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
  opinion: () => onScreen && showOpinion(),
  again() {
    cards.passed.clear();
    cards.refill();
  },
};

const keys = {
  arrowleft: "previous", arrowright: "next", ",": "earlier", ".": "later", arrowup: "up", arrowdown: "down",
  x: "except", s: "mark", escape: "clear", " ": "pause", m: "opinion",
};
const repeatable = ["previous", "next", "earlier", "later", "up", "down"];

// Start

answering.listen({ actions, keys, repeatable, onAnswer, onTrained: () => cards.refill() });
await outbox.emptied();
const pending = outbox.gestures;
for (const gesture of pending) {
  const stands = gesture.annotator === annotator && !pending.findLast((one) => one.id === gesture.id).undo;
  for (const { candidate, answer } of (stands && gesture.answers) || []) {
    answers.set({ id: candidate }, { mine: { answer, inRun: gesture.in_run }, others: [], check: null, waiting: false });
    cards.answer(candidate);
  }
}
if (query.has("candidate")) {
  await cards.fetch(query.get("candidate")).then((chosen) => cards.trail.push(chosen), (error) => tell(explain(error)));
}
cards.keepFilled();
