// Putting words on a page. Everything is set as text, never as markup.

const NOTICE_MS = 6000;
const MOST_RATES = 14;

export const ANSWERS = { y: "phantom", n: "rain", unsure: "unsure" };

export const byId = (id) => document.getElementById(id);
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, thing) => `${count(number)} ${thing}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
/** A round rate such as 12.5 is shown as it is. One that was converted from dBZ gets two digits. */
export const rateText = (rate) => String(Number(rate.toPrecision(3)) === rate ? rate : Number(rate.toPrecision(2)));
export const isoMinute = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 16);
export const utc = (seconds) => `${isoMinute(seconds).replace("T", " ")} UTC`;

export function say(id, text) {
  const node = byId(id);
  if (node.textContent !== text) node.textContent = text;
  return node;
}

const clocks = new Map();

/** The time in UTC and in `timeZone`, or else in the browser's own zone. */
export function bothTimes(seconds, timeZone) {
  if (!clocks.has(timeZone)) {
    const parts = { weekday: "short", hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
    clocks.set(timeZone, new Intl.DateTimeFormat("en-CA", { ...parts, hourCycle: "h23", timeZone: timeZone ?? undefined }));
  }
  return `${utc(seconds)} · ${clocks.get(timeZone).format(seconds * 1000)} ${timeZone ? "local" : "your time"}`;
}

export function showLegend({ name, legend, unit, credit }) {
  if (byId("legend").dataset.series === name) return;
  const swatches = legend.map(([colour, value], index) => {
    const rate = rateText(value);
    const hasRoom = (index + 1) % Math.ceil(legend.length / MOST_RATES) === 0;
    const swatch = element("span", { textContent: hasRoom ? rate : "", title: `${rate} ${unit}` });
    swatch.style.borderColor = `#${colour}`;
    return swatch;
  });
  byId("legend").replaceChildren(...swatches, element("small", { textContent: unit }));
  byId("legend").dataset.series = name;
  say("credit", credit);
}

let lasting = "";
let passing = { text: "" };
let timer = 0;

/** A message for a few seconds. A `calm` one reports what was asked for. */
export function tell(text, { calm = false } = {}) {
  passing = { text, calm };
  clearTimeout(timer);
  timer = text && setTimeout(() => tell(""), NOTICE_MS);
  warn(lasting);
}

/** A message that stays until it is replaced; empty for none. */
export function warn(text) {
  lasting = text;
  const notice = say("notice", `${lasting} ${passing.text}`.trim());
  notice.hidden = !(lasting || passing.text);
  notice.className = passing.calm && !lasting ? "calm" : "";
}

/** Show a dialog. Returns the value of the button that closed it: empty after Esc. */
export function choice(id) {
  const dialog = byId(id);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
