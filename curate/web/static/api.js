// Requests to the server.

const TIMEOUT_MS = 20000;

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

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
