// Plays the radar loop, and swaps in each new forecast without reloading the page.

import { explain, request } from "./api.js";
import { byId, element } from "./dom.js";

const REFRESH_MS = 10_000;
const PATIENCE_MS = 10_000;
const FRAME_MS = 450;
const HOLD_FRAMES = 3;

const panel = byId("forecast");
let paused = matchMedia("(prefers-reduced-motion: reduce)").matches;
let pausedByClick = false;
let tick = 0;
let served = panel.innerHTML;
/** The newest radar loop, while it waits for the paused one to be played again. */
let waitingLoop = null;

// With the place in the address, a target that is added later cannot take over this page.
const address = new URL(location);
if (panel.dataset.place) address.searchParams.set("place", panel.dataset.place);
history.replaceState(null, "", address);

function show() {
  const frames = [...panel.querySelectorAll(".frame")];
  const current = Math.min(tick++ % (frames.length + HOLD_FRAMES), frames.length - 1);
  frames.forEach((frame, index) => (frame.hidden = index !== current));
}

async function refresh() {
  try {
    const reply = await request(location, { timeout: PATIENCE_MS });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    const next = fresh.getElementById("forecast");
    if (next.dataset.place && !panel.dataset.place) return location.reload();
    const [list, freshList] = [document, fresh].map((page) => page.querySelector("select"));
    if (list && freshList && list.innerHTML !== freshList.innerHTML) list.innerHTML = freshList.innerHTML;
    if (next.innerHTML === served) return;
    served = next.innerHTML;
    const [loop, nextLoop] = [panel, next].map((one) => one.querySelector(".radar"));
    waitingLoop = pausedByClick && loop ? nextLoop : null;
    if (waitingLoop) waitingLoop.replaceWith(loop);
    panel.replaceChildren(...next.childNodes);
  } catch (error) {
    // Lights that can no longer be renewed must not stay lit.
    panel.replaceChildren(element("p", { className: "card empty", textContent: `No forecast. ${explain(error)}` }));
    served = "";
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

panel.addEventListener("click", (event) => {
  if (!event.target.closest(".loop")) return;
  paused = pausedByClick = !paused;
  if (waitingLoop) panel.querySelector(".radar").replaceWith(waitingLoop);
  waitingLoop = null;
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => paused || show(), FRAME_MS);
setTimeout(keepFresh, REFRESH_MS);
