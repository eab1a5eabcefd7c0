// The words around the pictures. Everything is set as text, never as markup.

const PACE_MS = 120000;
const NOTICE_MS = 5000;

const ANSWERS = { y: "phantom", n: "rain", unsure: "unsure" };
const REASONS = {
  random: "Random pick",
  isolated: "Strong but isolated",
  returning: "Strong, keeps returning",
  second_opinion: "Second opinion",
  undecided: "Undecided",
  disputed: "Disputed",
  contradicted: "The model disagrees",
};

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function say(id, text) {
  const node = byId(id);
  if (node.textContent !== text) node.textContent = text;
  return node;
}

const clocks = new Map();

function localTime(date, timeZone) {
  if (!clocks.has(timeZone)) {
    const parts = { weekday: "short", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
    clocks.set(timeZone, new Intl.DateTimeFormat("en-CA", { ...parts, hourCycle: "h23", timeZone: timeZone ?? undefined }));
  }
  return `${clocks.get(timeZone).format(date)} ${timeZone ? "local" : "your time"}`;
}

export function showFacts(card, member, mine) {
  const { series, row, col, size, frames } = card.strip;
  const target = series.targets.find((one) => one.row === row && one.col === col && one.size === size);
  const date = new Date(frames[member.frame].time * 1000);
  const range = series.centre && Math.hypot(row - series.centre[0], col - series.centre[1]) * series.km;
  say("where", `${series.name} · ${target?.name ?? `pixel ${row},${col}`}`);
  say("when", `${date.toISOString().slice(0, 16).replace("T", " ")} UTC · ${localTime(date, series.timezone)}`);
  say("echo", `Level ${member.level}${series.centre ? `, ${Math.round(range)} km from the station` : ""}`);
  say("reason", (member.id === card.id && REASONS[card.reason]) || "");
  say("mine", mine ? `You said ${ANSWERS[mine.answer]}` : "").className = `chip ${mine?.answer ?? ""}`;
  say("opinion", "");
  say("credit", series.credit);
  byId("answers").replaceChildren();
  if (byId("legend").dataset.series !== series.name) showLegend(series);
}

function showLegend({ name, colours, rates, unit }) {
  const swatches = colours.map((colour, index) => {
    const swatch = element("span", { textContent: rates[index], title: `Level ${index + 1}` });
    swatch.style.borderColor = `#${colour}`;
    return swatch;
  });
  byId("legend").replaceChildren(...swatches, element("small", { textContent: unit }));
  byId("legend").dataset.series = name;
}

export function showOpinion({ model, probability, threshold }) {
  const call = probability >= threshold ? "phantom" : "rain";
  const verdict = `Model ${model} says ${call}: ${percent(probability)} phantom, threshold ${percent(threshold)}`;
  const none = model === null ? "There is no model yet" : `Model ${model} has no verdict on this one`;
  say("opinion", probability === null ? none : verdict);
}

export function showAnswers(answers) {
  const chips = answers.map(({ annotator, answer, derived, in_run: inRun, changed }) => {
    const notes = `${inRun ? ", in a run" : ""}${changed ? ", before the frame was replaced" : ""}`;
    const textContent = `${derived ? "Derived by rule" : annotator}: ${ANSWERS[answer]}${notes}`;
    return element("li", { className: `chip ${answer}`, textContent });
  });
  byId("answers").replaceChildren(...chips);
}

export function showSaving(outbox) {
  const pending = outbox.gestures.reduce((sum, gesture) => sum + (gesture.answers?.length ?? 1), 0);
  const kept = outbox.durable ? "kept in this browser" : "keep this page open";
  const text = outbox.trouble ? `${pending} pending, ${kept}` : `${pending} pending`;
  const node = say("saved", pending ? text : "All saved");
  node.dataset.pending = pending;
  node.className = pending && outbox.trouble ? "bad" : pending ? "" : "good";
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

export function showProgress({ labelled, waiting, model, accuracy }, mode) {
  say("progress", mode === "review" ? `${count(waiting)} to review` : `${count(labelled)} labelled, ${count(waiting)} to go`);
  Object.assign(byId("bar"), { hidden: mode === "review", max: labelled + waiting || 1, value: labelled });
  const pace = labelsPerMinute();
  const minutes = Math.ceil(waiting / pace);
  const left = minutes > 120 ? `${Math.round(minutes / 60)} h` : `${minutes} min`;
  say("pace", pace && waiting ? `${count(Math.round(pace))} a minute, ${left} left` : "");
  say("accuracy", accuracyText(model, accuracy));
}

function accuracyText(model, score) {
  if (model === null) return "No model yet: run phantomnet train after a few dozen answers.";
  if (!score) return `Model ${model}: its accuracy shows once a random pick that it has judged is answered.`;
  const interval = `95% interval ${percent(score.low)} to ${percent(score.high)}`;
  const erased = `${score.rain_called_phantom} of ${count(score.rain)} rain called phantom`;
  return `Model ${model}: ${percent(score.accuracy)} right on ${count(score.count)} random pick${score.count > 1 ? "s" : ""} (${interval}); ${erased}.`;
}

/** What stands in place of the pictures when there is no card. */
export function showRest(cards) {
  const { progress, held } = cards.news ?? {};
  const done = progress && !cards.trouble && !held && progress.waiting <= cards.passed.size;
  let text = "Loading…";
  if (cards.trouble) text = "Waiting for the server.";
  else if (held) text = `The remaining ${count(held)} are with other annotators.`;
  else if (done && cards.mode === "review") text = "Nothing is waiting for your review.";
  else if (done && !progress.candidates) text = "There are no candidates yet. Name a place with: curate target add NAME --pixel ROW,COL";
  else if (done) text = "Nothing more needs a label.";
  say("rest-text", text);
  byId("again").hidden = !(done && cards.passed.size);
  say("to-review", `Review ${count(progress?.review ?? 0)}`).hidden = !(done && progress.review && cards.mode !== "review");
  byId("to-settled").hidden = !(done && cards.mode === "queue" && progress.candidates > progress.labelled + progress.waiting);
}

let lasting = "";
let passing = "";
let timer = 0;

/** A message for a few seconds. */
export function tell(text) {
  passing = text;
  clearTimeout(timer);
  timer = text && setTimeout(() => tell(""), NOTICE_MS);
  warn(lasting);
}

/** A message that stays until it is replaced; empty for none. */
export function warn(text) {
  lasting = text;
  say("notice", `${lasting} ${passing}`.trim()).hidden = !(lasting || passing);
}
