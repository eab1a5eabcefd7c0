// Undo and redo. A tab undoes its own gestures at once, also after a reload, and others on request.

import { annotator } from "./annotator.js";
import { ask, explain } from "./api.js";
import { byId, choice, say, tell } from "./dom.js";

const KEPT = 500;

/**
 * A step is {id, text, where}: the gesture, its description, and what to show for it. Until the
 * page is left, it also has `undo` and `redo`, which put the screen right without the server.
 */
export class UndoStack {
  #done;
  #undone;
  #waiting = 0;
  #last = Promise.resolve();

  /**
   * `revisit(step)` shows a step that has no `undo`, as the server now has it. Only the last
   * `inMemory` steps keep theirs, since it holds on to pictures.
   */
  constructor(outbox, { source, revisit, inMemory }) {
    Object.assign(this, { outbox, source, revisit, inMemory });
    const key = `curate.undo.${outbox.workspace}.${source}.${annotator}`;
    [this.#done, this.#undone] = JSON.parse(sessionStorage.getItem(key)) ?? [[], []];
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify([this.#done.slice(-KEPT), this.#undone])));
    this.#showRedo();
  }

  /** While the server is being asked, the screen is about to change. */
  get busy() {
    return this.#waiting > 0;
  }

  add(step) {
    this.#done.push(step);
    Object.assign(this.#done.at(-this.inMemory - 1) ?? {}, { undo: null, redo: null });
    this.#undone.length = 0;
    this.#showRedo();
  }

  undo() {
    this.#inTurn(this.#done, async () => {
      const step = this.#done.pop() ?? (await this.#fromElsewhere());
      if (step) await this.#apply(step, "undo", this.#undone, `Took back ${step.text}. Redo puts it back.`);
    });
  }

  redo() {
    this.#inTurn(this.#undone, async () => {
      const step = this.#undone.pop();
      if (step) await this.#apply(step, "redo", this.#done, `Put back ${step.text}.`);
      else tell("There is nothing to redo.");
    });
  }

  #inTurn(stack, work) {
    if (!this.busy && stack.at(-1)?.undo) return work();
    this.#waiting += 1;
    this.#last = this.#last.then(work).catch((error) => tell(explain(error))).finally(() => (this.#waiting -= 1));
  }

  async #apply(step, change, onto, message) {
    this.outbox.add({ id: step.id, annotator, [change]: true });
    onto.push(step);
    this.#showRedo();
    tell(message, { calm: true });
    if (step[change]) return step[change]();
    await this.outbox.emptied();
    if (step.where) await this.revisit(step);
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
