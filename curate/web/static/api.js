// Requests to the server.

const TIMEOUT_MS = 20000;
/** How often a page asks the server for news, and how soon it repeats a request that failed. */
export const [NEWS_MS, RETRY_MS] = [2000, 400];

/** The server's own refusal, as opposed to its being out of reach. */
export class Refusal extends Error {}

/** The response to a request, if it is no refusal. */
export async function request(path, { timeout = TIMEOUT_MS, ...options } = {}) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeout) });
  if (response.ok) return response;
  const type = response.headers.get("Content-Type") ?? "";
  if (type.includes("json")) throw new Refusal((await response.json()).detail);
  // A page in reply is a proxy's, which could not reach the server.
  throw type.includes("plain") ? new Refusal(await response.text()) : new Error(response.statusText);
}

/** GET `path`, or POST `body` to it. Returns the JSON answer. */
export async function ask(path, body, options) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(path, { ...post, ...options })).json();
}

export const explain = (error) => (error instanceof Refusal ? error.message : "The server does not answer.");

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Call `work` again and again, each time after the milliseconds that it returns. The function that
 * comes back cuts the wait short, also if it is called while `work` is running.
 */
export function poll(work) {
  let wake;
  (async () => {
    for (;;) {
      const woken = new Promise((resolve) => (wake = resolve));
      await Promise.race([pause(await work()), woken]);
    }
  })();
  return () => wake();
}

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
