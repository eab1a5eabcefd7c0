// Answers, undos and redos on their way to the server. Each is one gesture (see answering.js), and
// stays in the browser's storage until the server has committed it.

import { ask, explain, pause, RETRY_MS } from "./api.js";
import { say, tell } from "./dom.js";

const MOST_GESTURES = 50;
const MOST_CHARACTERS = 1 << 20;

export class Outbox {
  /** Why the last delivery failed; empty if it did not. */
  trouble = "";
  /** By storage key: {gesture, size, stored}. One is not `stored` if the browser had no room. */
  #pending = new Map();
  #serial = 0;
  #sending = false;

  /** `onRefused` is given the server's reply when something was not stored: see `deliver` in gestures.py. */
  constructor(workspace, { onChange, onRefused }) {
    Object.assign(this, { workspace, onChange, onRefused });
    // Each gesture has its own key in storage, so that two tabs never overwrite each other's.
    this.prefix = `curate.outbox.${workspace}.`;
    for (const key of Object.keys(localStorage).sort()) {
      if (!key.startsWith(this.prefix)) continue;
      const text = localStorage.getItem(key);
      this.#pending.set(key, { gesture: JSON.parse(text), size: text.length, stored: true });
      this.#serial = Number.parseInt(key.slice(this.prefix.length), 10);
    }
    addEventListener("beforeunload", (event) => this.#durable || event.preventDefault());
    this.#show();
    this.#send();
  }

  get gestures() {
    return [...this.#pending.values()].map((entry) => entry.gesture);
  }

  /**
   * Call this before a request. The function that comes back says whether the reply reflects all
   * gestures: none was waiting at the start, and none has been added since.
   */
  watch() {
    const [wasEmpty, serial] = [!this.#pending.size, this.#serial];
    return () => wasEmpty && serial === this.#serial;
  }

  add(gesture) {
    this.#serial = Math.max(this.#serial + 1, Date.now());
    const [key, text] = [`${this.prefix}${this.#serial}.${gesture.id}`, JSON.stringify(gesture)];
    const entry = { gesture, size: text.length, stored: true };
    try {
      localStorage.setItem(key, text);
    } catch {
      entry.stored = false;
    }
    this.#pending.set(key, entry);
    this.#show();
    this.#send();
  }

  /** Wait until everything is delivered, or a delivery fails. Returns true for the first. */
  async emptied() {
    while (this.#pending.size && !this.trouble) await pause(10);
    return !this.#pending.size;
  }

  async #send() {
    if (this.#sending) return;
    this.#sending = true;
    while (this.#pending.size) {
      try {
        await this.#deliver(this.#nextKeys());
        this.trouble = "";
      } catch (error) {
        this.trouble = explain(error);
      }
      this.#show();
      this.onChange();
      if (this.trouble) await pause(RETRY_MS);
    }
    this.#sending = false;
  }

  get #durable() {
    return [...this.#pending.values()].every((entry) => entry.stored);
  }

  #nextKeys() {
    const keys = [];
    let room = MOST_CHARACTERS;
    for (const [key, { size, stored }] of this.#pending) {
      // Another tab has delivered it, and an undo sent twice could cancel that tab's redo.
      if (stored && localStorage.getItem(key) === null) this.#pending.delete(key);
      else if (keys.length && (keys.length === MOST_GESTURES || size > room)) break;
      else [keys[keys.length], room] = [key, room - size];
    }
    return keys;
  }

  async #deliver(keys) {
    const gestures = keys.map((key) => this.#pending.get(key).gesture);
    const reply = await ask("/api/gestures", { workspace: this.workspace, gestures });
    for (const key of keys) {
      this.#pending.delete(key);
      localStorage.removeItem(key);
    }
    if (!reply.message) return;
    this.onRefused(reply);
    tell(reply.message);
  }

  #show() {
    const pending = this.gestures.reduce((sum, { answers, regions }) => sum + ((answers ?? regions)?.length ?? 1), 0);
    const kept = this.#durable ? "kept in this browser" : "keep this page open";
    const text = this.trouble ? `${pending} pending, ${kept}` : `${pending} pending`;
    const node = say("saved", pending ? text : "All saved");
    node.dataset.pending = pending;
    node.className = pending && this.trouble ? "bad" : pending ? "" : "good";
  }
}
