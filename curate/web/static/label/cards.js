// The cards that this page holds: those already shown, and those dealt to it for later.
//
// A card is a candidate as offered: {id, reason, strip, at}, where `at` is its place among the
// `members` of the filmstrip.

import { ask, explain, pause, randomId } from "../api.js";

const HEARTBEAT_MS = 2000;
const RETRY_MS = 400;
const REFILL_AFTER = 6;
const FIRST_CARDS = 4;
const MORE_CARDS = 16;

export class Cards {
  ahead = [];
  trail = [];
  position = 0;
  /** Ids answered since the page opened, and ids skipped. */
  answered = new Set();
  passed = new Set();
  /** The server's last word: {progress, held}; and why it could not be had, if so. */
  news = null;
  trouble = "";
  #tab = sessionStorage.getItem("curate.tab") ?? randomId();
  #edition = null;
  #taken = 0;
  #wake = () => {};
  #again = false;

  constructor({ workspace, annotator, mode }, { unsaved, onChange }) {
    Object.assign(this, { workspace, annotator, mode, unsaved, onChange });
    // Stored only between pages, so that a reload keeps its cards and a duplicated tab does not.
    sessionStorage.removeItem("curate.tab");
    addEventListener("pagehide", () => {
      sessionStorage.setItem("curate.tab", this.#tab);
      if (!this.unsaved().length) ask("/api/leave", { tab: this.#tab }, { keepalive: true }).catch(() => {});
    });
  }

  /** The card to show; undefined when there is none to be had just now. */
  get card() {
    while (this.position >= this.trail.length && this.ahead.length) {
      const card = this.ahead.shift();
      if (!this.answered.has(card.id)) this.trail.push(card);
      this.#taken += 1;
      if (this.#taken >= Math.min(REFILL_AFTER, this.ahead.length / 4)) this.refill();
    }
    return this.trail[this.position];
  }

  get coming() {
    return [...this.trail.slice(this.position + 1), ...this.ahead].filter((card) => this.#open(card));
  }

  /** On to the next card that is neither answered nor skipped. */
  advance() {
    do this.position += 1;
    while (this.position < this.trail.length && !this.#open(this.trail[this.position]));
  }

  step(by) {
    const card = this.trail[this.position];
    if (by > 0 && card && !this.answered.has(card.id)) this.passed.add(card.id);
    this.position = Math.min(Math.max(this.position + by, 0), this.trail.length);
  }

  /** Return to a card. One from before this page opened goes to the start of the trail. */
  goTo(card) {
    if (!this.trail.includes(card)) this.trail.unshift(card);
    this.position = this.trail.indexOf(card);
    this.passed.delete(card.id);
  }

  refill() {
    this.#again = true;
    this.#wake();
  }

  async keepFilled() {
    for (;;) {
      this.#again = false;
      this.#taken = 0;
      try {
        await this.#visit();
        this.trouble = "";
      } catch (error) {
        this.trouble = explain(error);
      }
      this.onChange();
      if (this.trouble) await pause(RETRY_MS);
      else if (!this.#again) await Promise.race([pause(HEARTBEAT_MS), new Promise((wake) => (this.#wake = wake))]);
    }
  }

  #open(card) {
    return !this.answered.has(card.id) && !this.passed.has(card.id);
  }

  #held() {
    return [...this.trail.slice(this.position), ...this.ahead].filter((card) => this.#open(card));
  }

  async #visit() {
    const { workspace, annotator, mode } = this;
    const ahead = this.#held().map((card) => card.id);
    const reply = await ask("/api/visit", {
      workspace,
      annotator,
      mode,
      ahead,
      tab: this.#tab,
      edition: this.#edition,
      most: this.#edition ? MORE_CARDS : FIRST_CARDS,
      unsaved: this.unsaved(),
      passed: [...this.passed],
    });
    const keep = new Set(reply.keep);
    this.ahead = this.ahead.filter((card) => keep.has(card.id));
    const have = new Set(this.#held().map((card) => card.id));
    this.ahead.push(...cardsOf(reply).filter((card) => this.#open(card) && !have.has(card.id)));
    this.#edition = reply.edition;
    this.#again ||= reply.more && this.ahead.length > 0 && reply.cards.some((card) => this.#open(card));
    this.news = { progress: reply.progress, held: reply.held };
  }
}

/** The cards of a reply, each joined to its filmstrip and series. */
export function cardsOf(reply) {
  for (const strip of Object.values(reply.strips)) strip.series = reply.series[strip.series];
  return reply.cards.map(({ id, reason, strip: key }) => {
    const strip = reply.strips[key];
    return { id, reason, strip, at: strip.members.findIndex((member) => member.id === id) };
  });
}
