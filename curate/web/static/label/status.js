// The words around the pictures of /label and /review.

import { ANSWERS, bothTimes, byId, count, counted, element, percent, rateText, say, showLegend, utc } from "../dom.js";

const PACE_MS = 120000;

const REASONS = {
  random: "Random pick",
  isolated: "Strong but isolated",
  returning: "Strong, keeps returning",
  second_opinion: "Second opinion",
  undecided: "Undecided",
  disputed: "Disputed",
  contradicted: "The model disagrees",
};

export function showFacts(card, member, { mine, others }) {
  const { series, row, col, size, frames } = card.strip;
  const target = series.targets.find((one) => one.row === row && one.col === col && one.size === size);
  const { time } = frames[member.frame];
  const range = series.centre && Math.hypot(row - series.centre[0], col - series.centre[1]) * series.km;
  say("where", `${series.name} · ${target?.name ?? `pixel ${row},${col}`}`);
  say("when", bothTimes(time, series.timezone));
  const strength = member.level ? `${rateText(series.rates[member.level - 1])} ${series.unit}` : "Dry";
  say("echo", `${strength}${series.centre ? `, ${Math.round(range)} km from the station` : ""}`);
  say("reason", (member.id === card.id && REASONS[card.reason]) || "");
  say("mine", mine ? `You said ${ANSWERS[mine.answer]}` : "").className = `chip ${mine?.answer ?? ""}`;
  byId("answers").replaceChildren(...others.map(chipOf));
  byId("to-clean").search = new URLSearchParams({ series: series.name, time: utc(time) });
  showLegend(series);
}

function chipOf({ annotator, answer, how }) {
  return element("li", { className: `chip ${answer}`, textContent: `${annotator}: ${ANSWERS[answer]}${how}` });
}

export function clearOpinion() {
  say("opinion", "");
}

export function showOpinion({ model, probability, threshold }) {
  const call = probability >= threshold ? "phantom" : "rain";
  const verdict = `${model} says ${call}: ${percent(probability)} phantom, threshold ${percent(threshold)}`;
  const none = model === null ? "There is no model yet" : `${model} has no verdict on this one`;
  say("opinion", probability === null ? none : verdict);
}

const answeredAt = [];

export function notePace(labels) {
  answeredAt.push([performance.now(), labels]);
}

function labelsPerMinute() {
  while (answeredAt.length && performance.now() - answeredAt[0][0] > PACE_MS) answeredAt.shift();
  if (answeredAt.length < 3) return 0;
  const labels = answeredAt.slice(1).reduce((sum, [, some]) => sum + some, 0);
  return (60000 * labels) / (performance.now() - answeredAt[0][0]);
}

export function showProgress({ progress, listed, agreements }, mode) {
  const { labelled, waiting, model, accuracy } = progress;
  say("progress", mode === "review" ? `${toReview(progress)} to review` : `${count(labelled)} labelled, ${count(waiting)} to go`);
  Object.assign(byId("bar"), { hidden: mode === "review", max: labelled + waiting || 1, value: labelled });
  const pace = labelsPerMinute();
  const minutes = Math.ceil(waiting / pace);
  const left = minutes > 120 ? `${Math.round(minutes / 60)} h` : `${minutes} min`;
  say("pace", pace && waiting ? `${count(Math.round(pace))} a minute, ${left} left` : "");
  say("accuracy", accuracyText(model, accuracy));
  if (mode !== "review") return;
  showListed(listed, progress);
  showAgreements(agreements);
}

/** A disputed region over a target is both a frame and a candidate, so the two are not added up. */
function toReview({ waiting, frames }) {
  if (!frames) return count(waiting);
  return `${waiting ? `${counted(waiting, "candidate")} and ` : ""}${counted(frames, "frame")}`;
}

function showListed(listed, { waiting, frames, review }) {
  const mine = waiting + frames;
  say("listed-title", `${toReview({ waiting, frames })} for you to review`);
  say("listed-more", [
    mine > listed.length && `And ${count(mine - listed.length)} more.`,
    review > mine && `${count(review - mine)} that you have reviewed still need another person.`,
  ].filter(Boolean).join(" "));
  byId("to-regions").hidden = !frames;
  byId("listed-table").hidden = !listed.length;
  fillTable("listed-rows", listed, ({ link, time, series, pixel, why }) => {
    return [element("a", { href: link, textContent: utc(time) }), series, pixel, why];
  });
}

function showAgreements(pairs) {
  const figures = (both, agreed, kappa) => [count(both), count(agreed), kappa?.toFixed(2) ?? "–"];
  [byId("pairs").hidden, byId("no-pairs").hidden] = [!pairs.length, pairs.length > 0];
  fillTable("pair-rows", pairs, (pair) => {
    return [pair.first, pair.second, ...figures(pair.count, pair.agreed, pair.kappa), ...figures(pair.pixels, pair.pixels_agreed, pair.pixel_kappa)];
  });
}

const filledWith = new Map();

/** Rows are replaced only when their data change, so that a click or a text selection is not lost. */
function fillTable(id, items, cellsOf) {
  if (filledWith.get(id) === JSON.stringify(items)) return;
  filledWith.set(id, JSON.stringify(items));
  byId(id).replaceChildren();
  for (const item of items) {
    const row = byId(id).insertRow();
    for (const cell of cellsOf(item)) row.insertCell().append(cell);
  }
}

function accuracyText(model, score) {
  if (model === null) return "No model has judged these yet. Retrain after a few dozen answers.";
  if (!score) return `${model}: its accuracy shows once a random pick that it has judged is answered.`;
  const interval = `95% interval ${percent(score.low)} to ${percent(score.high)}`;
  const erased = `${score.rain_called_phantom} of ${count(score.rain)} rain called phantom`;
  return `${model}: ${percent(score.accuracy)} right on ${counted(score.count, "random pick")} (${interval}); ${erased}.`;
}

/** When there is no card, say why in place of the pictures. */
export function showRest(cards) {
  const { progress, held } = cards.news ?? {};
  const done = progress && !cards.trouble && !held && progress.waiting <= cards.passed.size;
  const skipped = done && progress.waiting > 0;
  let text = "Loading…";
  if (cards.trouble) text = "Waiting for the server.";
  else if (held) text = `The remaining ${count(held)} are with other annotators.`;
  else if (skipped) text = `You skipped the remaining ${count(progress.waiting)}.`;
  else if (done && cards.mode === "review") text = progress.frames ? `Regions are disputed in ${counted(progress.frames, "frame")}. The link to them is below.` : "Nothing is waiting for your review.";
  else if (done && !progress.candidates) text = "There is no echo at a target to label yet.";
  else if (done) text = "Nothing more needs a label.";
  say("rest-text", text);
  byId("again").hidden = !skipped;
  byId("to-targets").hidden = !(done && !progress.candidates && cards.mode !== "review");
  say("to-review", `Review ${count(progress?.review ?? 0)}`).hidden = !(done && progress.review && cards.mode !== "review");
  byId("to-settled").hidden = !(done && cards.mode === "queue" && progress.candidates > progress.labelled + progress.waiting);
}
