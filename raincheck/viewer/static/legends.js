// Each fills a .legend element.

function span(textContent, colour) {
  const element = Object.assign(document.createElement("span"), { textContent });
  if (colour) element.style.setProperty("--shade", colour);
  return element;
}

/** `classes` are [where it begins, colour]. */
export function drawClasses(legend, classes) {
  legend.className = "legend classes";
  legend.replaceChildren(...classes.map(([from, colour]) => span(String(from).replace(/^0\./, "."), colour)));
}

export function drawRamp(legend, colours, labels) {
  legend.className = "legend ramp";
  legend.style.setProperty("--shade", `linear-gradient(90deg, ${colours.join(", ")})`);
  legend.replaceChildren(...labels.map((label) => span(label)));
}

export function drawScaleBar(element, km, tileKm) {
  element.textContent = `${km} km`;
  element.style.width = `${(100 * km) / tileKm}%`;
}
