// Sets of pixels: echoes, the squares around them, and what brush and lasso cover.
//
// A pixel is its index in the map, row by row. A `size` is anything with the map's width and height.

const CELL = 4;

/**
 * The map in squares of CELL pixels. Each square has the bits `bitsOf(pixel)` of all `pixels` that
 * lie in it or within `reach` squares of it, and `at(pixel)` reads them.
 */
export function cellsOf(pixels, { width, height }, reach, bitsOf = () => 1) {
  const [across, down] = [Math.ceil(width / CELL), Math.ceil(height / CELL)];
  const cellOf = (pixel) => ((((pixel / width) | 0) / CELL) | 0) * across + (((pixel % width) / CELL) | 0);
  const [own, cells] = [new Uint8Array(across * down), new Uint8Array(across * down)];
  for (const pixel of pixels) own[cellOf(pixel)] |= bitsOf(pixel);
  for (let cell = 0; cell < own.length; cell += 1) {
    if (!own[cell]) continue;
    const [x, y] = [cell % across, Math.floor(cell / across)];
    for (let row = Math.max(y - reach, 0); row <= Math.min(y + reach, down - 1); row += 1) {
      for (let col = Math.max(x - reach, 0); col <= Math.min(x + reach, across - 1); col += 1) cells[row * across + col] |= own[cell];
    }
  }
  return { cells, across, side: CELL, at: (pixel) => cells[cellOf(pixel)] };
}

/** The pixels that pass a test. A typed array's own `filter` is several times as slow. */
export function where(pixels, test) {
  const passed = new Uint32Array(pixels.length);
  let count = 0;
  for (let index = 0; index < pixels.length; index += 1) {
    if (test(pixels[index])) passed[count++] = pixels[index];
  }
  return passed.slice(0, count);
}

/** A test of whether a pixel is one of these. */
export function isAmong(pixels, { width, height }) {
  const mask = new Uint8Array(width * height);
  for (const pixel of pixels) mask[pixel] = 1;
  return (pixel) => mask[pixel];
}

/** A test of whether a pixel's middle lies in a rectangle. */
export function isWithin({ left, top, right, bottom }, { width }) {
  return (pixel) => {
    const [x, y] = [(pixel % width) + 0.5, Math.floor(pixel / width) + 0.5];
    return x >= left && x <= right && y >= top && y <= bottom;
  };
}

export function echoPixels(frame, number) {
  return where(frame.lit, (pixel) => frame.echo[pixel] === number);
}

/** The numbers of a frame's echoes, the largest first. */
export function echoesBySize({ lit, echo }) {
  const sizes = new Map();
  for (const pixel of lit) sizes.set(echo[pixel], (sizes.get(echo[pixel]) ?? 0) + 1);
  return [...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a));
}

/** The pixels whose middles lie within `radius` of the line between two points. */
export function brushed(from, to, radius, size) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  return pixelsAround([from, to], radius, size, (x, y) => {
    const along = Math.min(Math.max(((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy || 1), 0), 1);
    return Math.hypot(x - from.x - along * dx, y - from.y - along * dy) <= radius;
  });
}

/** The pixels whose middles lie inside the polygon through these points. */
export function lassoed(points, size) {
  let [row, crossings] = [null, []];
  return pixelsAround(points, 0, size, (x, y) => {
    if (y !== row) {
      row = y;
      crossings = points.flatMap((from, index) => {
        const to = points.at(index - 1);
        return from.y > y === to.y > y ? [] : [from.x + ((y - from.y) * (to.x - from.x)) / (to.y - from.y)];
      });
    }
    return crossings.reduce((inside, crossing) => inside !== crossing < x, false);
  });
}

/** The lit pixel nearest to a point, if there is one within `radius`: speckle is hard to hit. */
export function nearestLit(frame, point, radius, size) {
  const away = (pixel) => Math.hypot((pixel % size.width) + 0.5 - point.x, Math.floor(pixel / size.width) + 0.5 - point.y);
  return brushed(point, point, radius, size).filter((pixel) => frame.echo[pixel]).sort((a, b) => away(a) - away(b))[0];
}

function pixelsAround(points, margin, { width, height }, isInside) {
  const span = (values, end) => [Math.max(Math.floor(Math.min(...values) - margin), 0), Math.min(Math.max(...values) + margin, end)];
  const [[left, right], [top, bottom]] = [span(points.map(({ x }) => x), width), span(points.map(({ y }) => y), height)];
  const pixels = [];
  for (let y = top; y < bottom; y += 1) {
    for (let x = left; x < right; x += 1) {
      if (isInside(x + 0.5, y + 0.5)) pixels.push(y * width + x);
    }
  }
  return pixels;
}
