// The Retrain button, with the progress and outcome of the training that it starts.

import { ask, explain, pause } from "./api.js";
import { byId, say, tell } from "./dom.js";

const RUNNING_MS = 700;
const IDLE_MS = 10000;

let wake = () => {};

/** `outbox` is emptied first, so that the newest answers are learnt from too. */
export async function retrain(outbox) {
  byId("retrain").disabled = true;
  await outbox.emptied();
  await ask("/api/training", {}).catch((error) => tell(explain(error)));
  wake();
}

/** Keep the display current. `onFinished` is called when a training has ended. */
export async function followTraining(onFinished) {
  for (let wasRunning = false; ; ) {
    const state = await ask("/api/training").catch(() => null);
    if (state) {
      const { running, share, text, failed } = state;
      byId("retrain").disabled = running;
      Object.assign(byId("training-bar"), { hidden: !running, value: share });
      say("training", text).className = failed ? "bad" : running ? "muted" : "";
      if (wasRunning && !running) onFinished();
      wasRunning = running;
    }
    await Promise.race([pause(wasRunning ? RUNNING_MS : IDLE_MS), new Promise((resolve) => (wake = resolve))]);
  }
}
