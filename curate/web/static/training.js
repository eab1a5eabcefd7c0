// The Retrain button, with the progress and outcome of the training that it starts.

import { ask, explain, NEWS_MS, poll } from "./api.js";
import { byId, say, tell } from "./dom.js";

const RUNNING_MS = 700;

/** Keep the display current, and call `onFinished` when a training ends. Returns the button's action. */
export function followTraining(outbox, onFinished) {
  let wasRunning = false;
  const refresh = poll(async () => {
    const state = await ask("/api/training").catch(() => null);
    if (state) {
      const { running, share, text, failed } = state;
      byId("retrain").disabled = running;
      Object.assign(byId("training-bar"), { hidden: !running, value: share });
      say("training", text).className = failed ? "bad" : running ? "muted" : "";
      if (wasRunning && !running) onFinished();
      wasRunning = running;
    }
    return wasRunning ? RUNNING_MS : NEWS_MS;
  });
  return async () => {
    byId("retrain").disabled = true;
    await outbox.emptied(); // So that the newest answers are learnt from too.
    await ask("/api/training", {}).catch((error) => tell(explain(error)));
    refresh();
  };
}
