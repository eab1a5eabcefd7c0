// The Quality page: marking frames bad or good, and loading the maps.

import { ask, explain } from "./api.js";
import { byId, element, tell } from "./dom.js";

const KEYS = { b: "bad", g: "good", u: "unmark", z: "undo", j: "next", k: "previous" };
const MAPS_TIMEOUT_MS = 600000;

const series = byId("series").textContent;
const cards = [...document.querySelectorAll(".suspect")];
const undoable = [];
let current = Math.max(cards.findIndex((card) => !card.dataset.mark), 0);
let pending = Promise.resolve();

function select(index, { scroll = true } = {}) {
  cards[current].removeAttribute("aria-current");
  current = Math.min(Math.max(index, 0), cards.length - 1);
  cards[current].setAttribute("aria-current", "true");
  if (scroll) cards[current].scrollIntoView({ block: "nearest" });
}

/** Store marks by time, and show them on the card. Returns the marks that they replaced. */
async function store(index, marks) {
  const before = await ask("/api/quality/marks", { series, marks });
  cards[index].dataset.mark = Object.values(marks)[0] ?? "";
  return before;
}

async function mark(value) {
  // A key must not judge a frame that is out of sight, so it first brings the frame into view.
  const { top, bottom } = cards[current].querySelector(".strip").getBoundingClientRect();
  if (top > innerHeight - 50 || bottom < 50) return select(current);
  const index = current;
  const marks = Object.fromEntries(cards[index].dataset.times.split(" ").map((time) => [time, value]));
  undoable.push([index, await store(index, marks)]);
  select(value ? index + 1 : index);
}

async function undo() {
  if (!undoable.length) return tell("Nothing was marked since this page was opened. Unmark takes back an older mark.");
  await store(...undoable.at(-1));
  select(undoable.pop()[0]);
}

const ACTIONS = {
  bad: () => mark("bad"),
  good: () => mark("good"),
  unmark: () => mark(null),
  undo,
  next: () => select(current + 1),
  previous: () => select(current - 1),
};

/** Actions take turns, so that quick keys are stored in the order in which they were pressed. */
function act(action, card) {
  pending = pending
    .then(() => {
      if (card) select(cards.indexOf(card), { scroll: false });
      return ACTIONS[action]?.();
    })
    .catch((error) => tell(`That was not stored. ${explain(error)}`));
}

async function showOverview(section) {
  try {
    const path = `/api/quality/overview?${new URLSearchParams({ series })}`;
    const { pictures, beams } = await ask(path, undefined, { timeout: MAPS_TIMEOUT_MS });
    section.replaceChildren(...Object.entries(pictures).map(([alt, src]) => element("img", { alt, src })));
    section.hidden = !section.children.length;
    const textContent = `Beams are partly blocked at ${beams.join("°, ")}° from north. They stay visible.`;
    if (beams.length) byId("findings").append(element("li", { textContent }));
  } catch (error) {
    section.textContent = explain(error);
  }
}

if (cards.length) {
  select(current, { scroll: false });
  addEventListener("keydown", (event) => {
    const action = KEYS[event.key?.toLowerCase()];
    const modified = event.altKey || event.ctrlKey || event.metaKey;
    if (action && !modified && !event.repeat && !event.target.matches("input, select")) act(action);
  });
  addEventListener("click", ({ target }) => act(target.closest("[data-do]")?.dataset.do, target.closest(".suspect")));
}
if (byId("overview")) showOverview(byId("overview"));
