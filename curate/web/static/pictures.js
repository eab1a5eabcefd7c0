// A cache of pictures, which are fetched before they are shown. Many are kept as compressed files,
// and those that will be shown next are also kept decoded.

import { pause, RETRY_MS } from "./api.js";

// A browser opens six connections to a server, and labels must never wait for one.
const CONNECTIONS = 3;
const MOST_FILES = 800;
const MOST_DECODED = 80;

export class Pictures {
  #files = new Map();
  #decoded = new Map();
  #busy = new Set();
  #soon = [];
  #later = [];
  #fetching = 0;

  /** `onReady` is called with the address of each picture that becomes drawable. */
  constructor(onReady) {
    this.onReady = onReady;
  }

  /** The ImageBitmap, if it can be drawn now. */
  get(url) {
    return this.#decoded.get(url);
  }

  /** Say which addresses to fetch, the most urgent first. Those needed `soon` are also decoded. */
  want(soon, later) {
    this.#soon = soon.filter(Boolean);
    this.#later = later.filter(Boolean);
    for (const url of this.#soon) renew(this.#decoded, url);
    for (const url of [...this.#later, ...this.#soon]) renew(this.#files, url);
    this.#work();
  }

  #work() {
    for (const url of this.#soon) {
      if (this.#files.has(url) && !this.#decoded.has(url) && !this.#busy.has(url)) this.#decode(url);
    }
    for (const url of [...this.#soon, ...this.#later]) {
      if (this.#fetching >= CONNECTIONS) return;
      if (!this.#files.has(url) && !this.#busy.has(url)) this.#fetch(url);
    }
  }

  async #fetch(url) {
    this.#busy.add(url);
    this.#fetching += 1;
    const file = await fetch(url)
      .then((response) => response.ok && response.blob())
      .catch(() => null);
    this.#fetching -= 1;
    if (file) keep(this.#files, url, file, MOST_FILES);
    else await pause(RETRY_MS);
    this.#busy.delete(url);
    this.#work();
  }

  async #decode(url) {
    this.#busy.add(url);
    const bitmap = await createImageBitmap(this.#files.get(url)).catch(() => null);
    this.#busy.delete(url);
    if (!bitmap) return this.#files.delete(url);
    keep(this.#decoded, url, bitmap, Math.max(MOST_DECODED, this.#soon.length))?.close();
    this.onReady(url);
  }
}

/** Move an entry to the end of the cache, from where it is dropped last. */
function renew(cache, key) {
  const value = cache.get(key);
  if (cache.delete(key)) cache.set(key, value);
}

/** Store a value. Returns the oldest, if that had to make room. */
function keep(cache, key, value, most) {
  cache.set(key, value);
  if (cache.size <= most) return undefined;
  const [oldestKey, oldest] = cache.entries().next().value;
  cache.delete(oldestKey);
  return oldest;
}
