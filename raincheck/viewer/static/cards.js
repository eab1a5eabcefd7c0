// One card for each feature: its input, where it had an effect, and how much.

import { drawClasses, drawRamp } from "./legends.js";
import { plain, signed, withUnits } from "./numbers.js";

export class Cards {
  constructor(container, { features, colours }) {
    Object.assign(this, { container, features, colours });
    this.cards = features.map((feature) => {
      const card = document.querySelector("#card").content.firstElementChild.cloneNode(true);
      card.title = card.querySelector(".long-name").textContent = feature.long_name;
      card.querySelector(".name").textContent = feature.name;
      const units = feature.is_rain ? "as mm/h" : feature.units;
      card.querySelector(".input-caption").textContent = units ? `Input, ${units}` : "Input";
      card.querySelector(".saliency img").alt = `Where ${feature.long_name} had an effect`;
      return card;
    });
  }

  /** Rain has fixed classes. Any other input is drawn over its own range in this sample. */
  showInputs(images, ranges) {
    this.cards.forEach((card, index) => {
      const { is_rain, long_name } = this.features[index];
      card.querySelector(".input img").replaceWith(Object.assign(images[index], { alt: long_name }));
      const legend = card.querySelector(".input + .legend");
      const labels = ranges[index][0] === null ? ["all missing"] : ranges[index].map(plain);
      if (is_rain) drawClasses(legend, this.colours.rain);
      else drawRamp(legend, this.colours.other, labels);
    });
  }

  /** `effects` and `inputs` are means over the selected cells, one for each feature, or NaN if unknown. */
  showEffects({ effects, inputs, units, colours, meanings, sorted }) {
    const largest = Math.max(...effects.map(Math.abs)) || 1;
    this.cards.forEach((card, index) => {
      const { baseline, units: own } = this.features[index];
      const amount = (value) => (Number.isFinite(value) ? `${plain(value)} ${own}`.trim() : "missing");
      const effect = effects[index] || 0;
      card.querySelector(".sum").textContent = withUnits(signed, effects[index], units);
      card.querySelector(".here").textContent = amount(inputs[index]);
      card.querySelector(".baseline").textContent = amount(baseline);
      card.querySelector(".bar div").style.width = `${(100 * Math.abs(effect)) / largest}%`;
      card.style.setProperty("--sign", signed(effect) === "0" ? "inherit" : colours.at(effect < 0 ? 0 : -1));
      drawRamp(card.querySelector(".saliency + .legend"), colours, meanings);
    });
    const order = [...effects.keys()];
    if (sorted) order.sort((a, b) => Math.abs(effects[b]) - Math.abs(effects[a]));
    this.container.replaceChildren(...order.map((index) => this.cards[index]));
  }

  /** Maps stay hidden until all have loaded, so an old one never sits under a new figure. */
  hideMaps() {
    this.container.classList.add("waiting");
  }

  showMaps(images) {
    this.cards.forEach((card, index) => {
      const old = card.querySelector(".saliency img");
      old.replaceWith(Object.assign(images[index], { alt: old.alt }));
    });
    this.container.classList.remove("waiting");
  }
}
