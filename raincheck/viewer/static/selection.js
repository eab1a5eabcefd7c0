// A selection is two corners, {anchor, head}, each [row, col] in segments.

export function boxOf({ anchor, head }) {
  return {
    top: Math.min(anchor[0], head[0]),
    left: Math.min(anchor[1], head[1]),
    bottom: Math.max(anchor[0], head[0]),
    right: Math.max(anchor[1], head[1]),
  };
}

/** The entries of a [row][col] grid within a box. */
export function within(grid, { top, left, bottom, right }) {
  return grid.slice(top, bottom + 1).flatMap((row) => row.slice(left, right + 1));
}

// A zoom shows this share of the tile on each side of the selection.
const CONTEXT = 1 / 8;

/** CSS insets: of the box within the tile, and of the tile behind a lens that may zoom to it. */
export function insets({ top, left, bottom, right }, [size], zoom) {
  const css = (edges, whole) => edges.map((edge) => `${(100 * edge) / whole}%`).join(" ");
  const longest = Math.max(bottom - top, right - left) + 1;
  const shown = zoom ? Math.min(size, longest + 2 * CONTEXT * size) : size;
  const start = (first, last) => Math.max(0, Math.min(size - shown, (first + last + 1 - shown) / 2));
  const [row, col] = [start(top, bottom), start(left, right)];
  return {
    selection: css([top, size - right - 1, size - bottom - 1, left], size),
    lens: css([-row, col + shown - size, row + shown - size, -col], shown),
  };
}

export function clamp([row, col], [rows, cols]) {
  return [Math.max(0, Math.min(rows - 1, row)), Math.max(0, Math.min(cols - 1, col))];
}

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** Calls change(selection, settled) as the pointer or the arrow keys choose segments. */
export function makePicker(element, shape, current, change) {
  const under = (event) => {
    const { top, left, width, height } = element.getBoundingClientRect();
    const fractions = [(event.clientY - top) / height, (event.clientX - left) / width];
    return clamp(fractions.map((fraction, axis) => Math.floor(fraction * shape[axis])), shape);
  };
  const moveTo = (head, extend, settled) =>
    change({ anchor: extend ? current().anchor : head, head }, settled);

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    moveTo(under(event), event.shiftKey, false);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) moveTo(under(event), true, false);
  });
  element.addEventListener("lostpointercapture", () => change(current(), true));
  element.addEventListener("keydown", (event) => {
    const step = ARROWS[event.key];
    if (!step) return;
    event.preventDefault();
    moveTo(clamp(current().head.map((at, axis) => at + step[axis]), shape), event.shiftKey, true);
  });
}
