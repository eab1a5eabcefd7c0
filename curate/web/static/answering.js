// Answering, saving and undoing, as /label, /review and /clean all do it.
//
// A gesture is what one key press or click answers. A tab undoes its own gestures at once, also
// after a reload, and asks before it undoes those of another window.

import { annotator } from "./annotator.js";
import { ask, explain, randomId } from "./api.js";
import { byId, choice, say, tell, warn } from "./dom.js";
import { bindKeys } from "./keys.js";
import { Outbox } from "./outbox.js";
import { followTraining } from "./training.js";

const STEPS_KEPT_ON_RELOAD = 500;

/**
 * A step is {id, text, where}: a gesture's id, its description, and what to show for it. Until the
 * page is left, it also has `undo` and `redo`, which put the screen right without the server.
 */
export class Answering {
  #done;
  #undone;
  #waiting = 0;
  #last = Promise.resolve();
  #fetchTrouble = "";

  /**
   * `source` names the kind of page. Only the last `inMemory` steps keep their `undo` and `redo`,
   * which hold on to pictures; for any other, `revisit(where)` shows what the server now has.
   * `onSaved` is called when nothing is left to send, and `onRefused(candidates)` when something was not stored.
   */
  constructor({ source, inMemory, revisit, onSaved, onRefused }) {
    Object.assign(this, { source, inMemory, revisit });
    const onChange = () => {
      this.showTrouble(this.#fetchTrouble);
      if (!this.outbox.gestures.length) onSaved();
    };
    this.outbox = new Outbox(byId("app").dataset.workspace, {
      onChange,
      onRefused: ({ refused, incomplete, failed }) => {
        this.#noteIncomplete(incomplete);
        this.#drop(failed);
        onRefused(refused);
      },
    });
    const key = `curate.undo.${this.outbox.workspace}.${source}.${annotator}`;
    [this.#done, this.#undone] = JSON.parse(sessionStorage.getItem(key)) ?? [[], []];
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify([this.#done.slice(-STEPS_KEPT_ON_RELOAD), this.#undone])));
    this.#showRedo();
  }

  /** Take keys and clicks: see `bindKeys`. `onTrained` is called when a training has ended. */
  listen({ actions, onTrained, ...options }) {
    const undo = () => this.#inTurn(this.#done, () => this.#undo());
    const redo = () => this.#inTurn(this.#undone, () => this.#redo());
    bindKeys({ ...actions, undo, redo, retrain: followTraining(this.outbox, onTrained) }, options);
  }

  /** Say why the page's own requests fail, or "" if they do not. Trouble with saving comes first. */
  showTrouble(text) {
    this.#fetchTrouble = text;
    warn(this.outbox.trouble || text);
  }

  /** Whether a key may answer the picture that has been on screen since `shownAt`. If not, say so. */
  counts(event, shownAt) {
    if (event.timeStamp >= shownAt && !this.#waiting) return true;
    tell("That key did not count: the picture had not loaded.");
    return false;
  }

  /** Save a gesture, given as the server takes it, and keep its `step` for undo. */
  give(gesture, step) {
    const id = randomId();
    this.#done.push({ id, ...step });
    Object.assign(this.#done.at(-this.inMemory - 1) ?? {}, { undo: null, redo: null });
    this.#undone.length = 0;
    this.#showRedo();
    this.outbox.add({ id, annotator, source: this.source, ...gesture });
  }

  async #undo() {
    const step = this.#done.pop() ?? (await this.#fromElsewhere());
    if (step) await this.#apply(step, "undo", this.#undone, () => `Took back ${step.text}. Redo puts it back.`);
  }

  async #redo() {
    const step = this.#undone.pop();
    if (step) await this.#apply(step, "redo", this.#done, () => `Put back ${step.text}.`);
    else tell("There is nothing to redo.");
  }

  /** Work that needs the server waits for earlier such work, and no answer counts meanwhile. */
  #inTurn(stack, work) {
    if (!this.#waiting && stack.at(-1)?.undo) return work();
    this.#waiting += 1;
    this.#last = this.#last.then(work).catch((error) => tell(explain(error))).finally(() => (this.#waiting -= 1));
  }

  async #apply(step, change, onto, message) {
    this.outbox.add({ id: step.id, annotator, [change]: true });
    onto.push(step);
    this.#showRedo();
    const showAtOnce = step[change];
    showAtOnce?.();
    await this.outbox.emptied();
    // If the server could not do it, it has said why.
    if (step.failed) return;
    tell(message(), { calm: true });
    if (!showAtOnce && step.where) await this.revisit(step.where);
  }

  /** Only the server knows what these steps hold now, so their undo and redo must show what it has. */
  #noteIncomplete(ids) {
    for (const step of [...this.#done, ...this.#undone].filter(({ id }) => ids.includes(id))) {
      Object.assign(step, { text: `what was stored of ${step.text}`, undo: null, redo: null });
    }
  }

  /** Forget the steps that can be neither undone nor redone. */
  #drop(ids) {
    for (const step of [...this.#done, ...this.#undone]) step.failed = ids.includes(step.id);
    [this.#done, this.#undone] = [this.#done, this.#undone].map((steps) => steps.filter((step) => !step.failed));
    this.#showRedo();
  }

  async #fromElsewhere() {
    if (!(await this.outbox.emptied())) return tell("Undoing further needs the server.");
    const step = await ask(`/api/gestures/last?${new URLSearchParams({ annotator, source: this.source })}`);
    if (!step) return tell("There is nothing to undo on this page.");
    say("elsewhere-text", step.text);
    return (await choice("elsewhere")) && step;
  }

  #showRedo() {
    byId("redo").disabled = !this.#undone.length;
  }
}
