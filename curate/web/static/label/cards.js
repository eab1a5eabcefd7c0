// The cards that this page holds: those already shown, and those dealt to it for later.
//
// A card is a candidate as offered: {id, reason, strip, at}, where `at` is its place among the
// `members` of the filmstrip.

import { annotator } from "../annotator.js";
import { ask, explain, NEWS_MS, poll, randomId, RETRY_MS } from "../api.js";

const REFILL_AFTER = 6;
const FIRST_CARDS = 4;
const MORE_CARDS = 16;

export class Cards {
  /** The cards still to come; those that have been shown; and where in these the one on screen is. */
  ahead = [];
  trail = [];
  position = 0;
  /** The ids of the candidates that have been answered here and not undone, and of those skipped. */
  answered = new Set();
  passed = new Set();
  /** The server's last reply, and why a newer one could not be had, if so. */
  news = null;
  trouble = "";
  refill = () => {};
  #tab = sessionStorage.getItem("curate.tab") ?? randomId();
  #everAnswered = new Set();
  #series = new Map();
  /** The server changes this when it has reordered the queue, as after a new model. */
  #edition = null;
  #taken = 0;

  constructor(outbox, answers, { mode, onChange }) {
    Object.assign(this, { outbox, answers, mode, onChange });
    // Stored only between pages, so that a reload keeps its cards and a duplicated tab does not.
    sessionStorage.removeItem("curate.tab");
    addEventListener("pagehide", () => {
      sessionStorage.setItem("curate.tab", this.#tab);
      if (!this.#unsaved().length) ask("/api/leave", { tab: this.#tab }, { keepalive: true }).catch(() => {});
    });
  }

  /** The card to show; undefined while there is none. */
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

  answer(id) {
    this.answered.add(id);
    this.#everAnswered.add(id);
  }

  /** Whether this page has answered the candidate, even if that was undone. */
  gave(id) {
    return this.#everAnswered.has(id);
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

  /** The card of one candidate, whether or not it is in the queue. */
  async fetch(id) {
    const complete = this.outbox.watch();
    const who = new URLSearchParams({ annotator, mode: this.mode });
    return this.#cardsOf(await ask(`/api/candidates/${encodeURIComponent(id) || "none"}?${who}`), complete())[0];
  }

  /** Keep asking for cards and news. `refill` then asks at once. */
  keepFilled() {
    this.refill = poll(async () => {
      this.#taken = 0;
      this.trouble = await this.#renew().then(() => "", explain);
      this.onChange();
      return this.trouble ? RETRY_MS : NEWS_MS;
    });
  }

  #open(card) {
    return !this.answered.has(card.id) && !this.passed.has(card.id);
  }

  #held() {
    return [...this.trail.slice(this.position), ...this.ahead].filter((card) => this.#open(card));
  }

  #unsaved() {
    return this.outbox.gestures.flatMap((gesture) => gesture.answers?.map((one) => one.candidate) ?? []);
  }

  async #renew() {
    const complete = this.outbox.watch();
    const strip = this.trail[this.position]?.strip;
    const reply = await ask("/api/visit", {
      workspace: this.outbox.workspace,
      annotator,
      mode: this.mode,
      tab: this.#tab,
      edition: this.#edition,
      most: this.#edition ? MORE_CARDS : FIRST_CARDS,
      ahead: this.#held().map((card) => card.id),
      unsaved: this.#unsaved(),
      passed: [...this.passed],
      shown: strip?.members.map((member) => member.id),
      series: strip?.series.id,
    });
    const dealt = this.#cardsOf(reply, complete());
    this.answers.learn(reply.shown, complete());
    // The server offers one that this page has answered only if that answer was taken back elsewhere.
    for (const card of complete() ? dealt : []) this.answered.delete(card.id);
    const inTrail = new Set(this.trail.slice(this.position).map((card) => card.id));
    const known = new Map([...dealt, ...this.ahead].map((card) => [card.id, card]));
    this.ahead = reply.order.map((id) => known.get(id)).filter((card) => card && this.#open(card) && !inTrail.has(card.id));
    this.#edition = reply.edition;
    if (reply.more && this.ahead.length > 0 && dealt.some((card) => this.#open(card))) this.refill();
    this.news = reply;
  }

  /** The cards of a reply, each joined to its filmstrip. All cards of a series share one copy of its facts. */
  #cardsOf(reply, complete) {
    for (const [id, facts] of Object.entries(reply.series)) this.#series.set(id, Object.assign(this.#series.get(id) ?? {}, facts));
    for (const strip of Object.values(reply.strips)) {
      strip.series = this.#series.get(String(strip.series));
      this.answers.learn(strip.members, complete);
    }
    return reply.cards.map(({ id, reason, strip: key }) => {
      const strip = reply.strips[key];
      return { id, reason, strip, at: strip.members.findIndex((member) => member.id === id) };
    });
  }
}
