// Plays the radar loop, and swaps in each new forecast without reloading the page.

import { explain, request } from "./api.js";
import { byId, element } from "./dom.js";

const REFRESH_MS = 10_000;
const PATIENCE_MS = 10_000;
const FRAME_MS = 450;
const HOLD_FRAMES = 3;

const panel = byId("forecast");
let paused = matchMedia("(prefers-reduced-motion: reduce)").matches;
let tick = 0;
let served = panel.innerHTML;

function show() {
  const frames = [...panel.querySelectorAll(".frame")];
  const current = Math.min(tick++ % (frames.length + HOLD_FRAMES), frames.length - 1);
  frames.forEach((frame, index) => (frame.hidden = index !== current));
}

async function refresh() {
  try {
    const reply = await request(location, { timeout: PATIENCE_MS });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (fresh.querySelector("select")?.textContent !== document.querySelector("select")?.textContent) location.reload();
    const next = fresh.getElementById("forecast");
    if (next.innerHTML === served) return;
    served = next.innerHTML;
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
  if (event.target.closest(".loop")) paused = !paused;
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => paused || show(), FRAME_MS);
setTimeout(keepFresh, REFRESH_MS);
