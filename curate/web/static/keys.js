// From keys and buttons to actions. A button names its action in `data-do`.

import { rename } from "./annotator.js";
import { ANSWERS, byId, tell } from "./dom.js";

// Between a bouncing finger (60 ms) and the quickest deliberate typing (ten keys a second).
const KEY_BOUNCE_MS = 80;
// An ordinary double click takes up to about 260 ms, and no one judges a filmstrip so quickly.
const DOUBLE_CLICK_MS = 350;

const KEYS = { y: "y", n: "n", u: "unsure", z: "undo", backspace: "undo", "?": "help" };
const SHIFTED = { y: "runY", n: "runN", u: "runUnsure", z: "redo", backspace: "redo" };
const RUNS = { runY: "y", runN: "n", runUnsure: "unsure" };

/**
 * `keys` maps further keys, in lower case, to names in `actions`, each of which is given its event.
 * Only the `repeatable` ones go on while a key is held. The keys and buttons for phantom, rain and
 * unsure call `onAnswer(answer, event, isRun)`, where a run is an answer for several frames.
 */
export function bindKeys(actions, { keys, repeatable, onAnswer }) {
  const all = { rename, help: () => (byId("help").open ? byId("help").close() : byId("help").showModal()), ...actions };
  let last = { at: -Infinity };

  /** Whether an answer comes so soon after the one before that it cannot be meant for the next picture. */
  function isDouble(action, event) {
    const now = { action, at: event.timeStamp, clicked: event.type === "click" && event.detail > 0 };
    const isSlow = (now.clicked && last.clicked) || (action in RUNS && action === last.action);
    const double = now.at - last.at < (isSlow ? DOUBLE_CLICK_MS : KEY_BOUNCE_MS);
    // The third click of three is measured from the second, but a bounce does not delay the next key.
    if (isSlow || !double) last = now;
    return double;
  }

  function act(action, event) {
    const answer = action in ANSWERS ? action : RUNS[action];
    if ((answer || action === "confirm") && isDouble(action, event)) return tell("A double tap counts once.");
    if (answer) onAnswer(answer, event, action in RUNS);
    else all[action]?.(event);
  }

  addEventListener("keydown", (event) => {
    // Shift is asked for by itself, so that Caps Lock cannot turn one answer into a run.
    const key = event.key?.toLowerCase();
    const action = (event.shiftKey && SHIFTED[key]) || KEYS[key] || keys[key];
    const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    const dialog = document.querySelector("dialog[open]");
    if (!action || modified || (dialog && !(dialog.id === "help" && action === "help"))) return;
    if (event.target.matches("input:not([type=range]), select")) return;
    if ([" ", "enter"].includes(key) && event.target.matches("button, a, summary")) return;
    event.preventDefault();
    if (!event.repeat || repeatable.includes(action)) act(action, event);
  });

  addEventListener("click", (event) => {
    const control = event.target.closest("[data-do]");
    if (event.detail) control?.blur();
    if (control) act(control.dataset.do, event);
  });
}
