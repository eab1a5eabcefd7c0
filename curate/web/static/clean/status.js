// The words around the picture of /clean.

import { ANSWERS, bothTimes, byId, count, counted, element, percent, say } from "../dom.js";
import { LABELLED, MINE, NO_PERCENT, NOT_JUDGED, peoplesAnswer, REMOVED } from "./frames.js";

const QUESTIONS = { useful: "Question", random: "Random question", review: "Disputed" };

export function showCaption(series, time, pointedAt = "") {
  say("caption", [bothTimes(time, series.timezone), pointedAt].filter(Boolean).join("\n"));
}

export function describePixel({ levels, state, percent: chance }, pixel, { rates, unit }) {
  const fate = state[pixel] & REMOVED ? "removed" : state[pixel] & NOT_JUDGED ? "not judged" : "kept";
  const model = chance[pixel] === NO_PERCENT ? "" : `; model: ${chance[pixel]}% phantom`;
  return `${Number(rates[levels[pixel] - 1].toPrecision(3))} ${unit}, ${fate}${state[pixel] & LABELLED ? " by a label" : ""}${model}`;
}

const isTied = (state) => !(state & LABELLED) && peoplesAnswer(state) === "disputed";

export function showFrame(frame, series) {
  const some = (bits) => frame.lit.reduce((sum, pixel) => sum + Boolean(frame.state[pixel] & bits), 0);
  const mine = some(MINE);
  const tied = mine || frame.others.length ? frame.lit.filter((pixel) => isTied(frame.state[pixel])).length : 0;
  say("summary", [
    `${series.name}: ${frame.lit.length ? `${count(some(REMOVED))} of ${counted(frame.lit.length, "pixel")} removed.` : "no echo."}`,
    mine && `You have answered ${mine === frame.lit.length ? "all of them" : count(mine)}.`,
    tied && `Answers are tied on ${count(tied)}, which count as unanswered until they are reviewed.`,
    frame.note,
  ].filter(Boolean).join(" "));
  byId("answers").replaceChildren(...frame.others.map(({ annotator, answer, pixels }) => {
    return element("li", { className: `chip ${answer}`, textContent: `${annotator}: ${count(pixels)} ${ANSWERS[answer]}` });
  }));
  return mine;
}

export function clearFrame() {
  say("summary", "…");
  byId("answers").replaceChildren();
}

/**
 * `pixels` are selected in this frame, of which `unseen` have not been in view. In all, the
 * selection has been seen in `frames`. A `question` is `away` while another frame is on screen.
 */
export function showSelection({ pixels, unseen, frames, isFull, question, away, waiting }) {
  let advice = "";
  if (unseen) advice = `${count(unseen)} are out of view and get no answer.`;
  else if (away) advice = "The frame in question is answered too.";
  else if (pixels && frames < 2 && !question) advice = "Step or play to carry it.";
  const none = isFull ? "A selection cannot be carried further." : frames ? "Not found in this frame." : "Click an echo to select it.";
  const text = waiting ? "Loading…" : `${pixels ? `${counted(pixels, "pixel")} selected.` : none} ${advice}`;
  const asked = question && !waiting ? [element("span", { className: "chip", textContent: QUESTIONS[question.reason] }), " "] : [];
  byId("selected").replaceChildren(...asked, text);
  say("confirm-name", pixels ? "Selection is right" : "Frame is right");
  byId("selected").dataset.pixels = pixels;
  for (const button of document.querySelectorAll(".answer")) button.disabled = waiting || !(pixels || away);
  for (const answer of Object.keys(ANSWERS)) {
    say(`run-${answer}`, frames > 1 ? `${frames} frames` : "Carry").parentNode.disabled = frames < 2;
  }
}

export function showEstimates({ model, estimates, series }) {
  if (series.filtered) return say("estimates", "");
  if (!estimates.answers) return say("estimates", `${model} is in use. Answer some questions to see how well it cleans.`);
  const figure = (name, share) => share && `${percent(share.value)} of ${name} (${percent(share.low)} to ${percent(share.high)})`;
  const parts = [
    estimates.removed ? `removes ${figure("phantom", estimates.removed)}` : "has met no phantom",
    estimates.erased ? `erases ${figure("rain", estimates.erased)}` : "has met no rain",
  ];
  return say("estimates", `${model} ${parts.join(" and ")}, by ${counted(estimates.answers, "random question")}, with 95% intervals.`);
}
