// Numbers as the page shows them.

const digits = (count, signDisplay) =>
  new Intl.NumberFormat("en", { maximumSignificantDigits: count, signDisplay, useGrouping: false }).format;
const [three, four, threeSigned] = [digits(3, "auto"), digits(4, "auto"), digits(3, "exceptZero")];
const tidy = (value) => (Math.abs(value) < 1e-6 ? 0 : value);

export const plain = (value) => (Math.abs(value) >= 999.5 ? four : three)(tidy(value));
export const signed = (value) => threeSigned(tidy(value));
export const withUnits = (format, value, units) => (Number.isFinite(value) ? `${format(value)} ${units}` : "unknown");
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const when = (time) => `${time.slice(0, 16).replace("T", " ")} UTC`;

export function degrees(lat, lon) {
  return `${Math.abs(lat).toFixed(2)}°${lat < 0 ? "S" : "N"} ${Math.abs(lon).toFixed(2)}°${lon < 0 ? "W" : "E"}`;
}

/** The largest of 1, 2, 5, 10, 20 and so on that is no more than `most`. */
export function roundDown(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [5, 2, 1].find((step) => step * power <= most);
}
