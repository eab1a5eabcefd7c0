// Finding a selected echo again in another frame.
//
// Erasing rain is the costly mistake, so this would rather lose an echo than take in another one.
// A pixel is taken only if it lies close to selected echo of the same texture and verdict, and is
// neither denser nor much stronger than what the person chose.

import { cellsOf, where } from "./areas.js";
import { DISPUTED, REMOVED, SOLID } from "./frames.js";

/** What brush and lasso have done to a pixel's place. */
export const [ADDED, SUBTRACTED] = [1, 2];

// How much stronger a pixel may be, as a share of the series' levels: 2 of a legend of 14.
const EXTRA_STRENGTH = 1 / 7;
// Density is the number of pixels with echo in the 5 x 5 around a pixel.
const FULL_DENSITY = 25;
const DENSE_BY_CHANCE = 0.05;
// Phantom echo flickers. What turns up after more frames than this is taken to be another echo.
const MOST_MISSED = 3;

/**
 * A selection's pixels are followed in up to four groups, the first that applies. Each is looked
 * for within `reach` squares of 4 pixels: around where it was last found if it `travels`, and
 * otherwise around where the person chose it. `whenMissing` gives the track to go on with after a
 * frame in which nothing was found, or null to give up.
 */
const GROUPS = [
  { has: (frame, pixel) => frame.traits[pixel] & DISPUTED, reach: 2, travels: true, find: findDisputed },
  { has: (frame, pixel, strokes) => strokes?.[pixel] === ADDED, reach: 2, travels: false, find: findDrawn },
  { has: (frame, pixel) => frame.traits[pixel] & SOLID, reach: 2, travels: true, find: findSolid, whenMissing: waitInPlace },
  { has: () => true, reach: 1, travels: false, find: findSpeckle },
];

/**
 * What `follow` needs in order to find these `pixels` of a frame again: a track for each group.
 * `strokes` is null, or has ADDED, SUBTRACTED or 0 for each pixel of the map.
 */
export function tracksOf(frame, pixels, strokes) {
  const members = new Map(GROUPS.map((group) => [group, []]));
  for (const pixel of pixels) members.get(GROUPS.find((group) => group.has(frame, pixel, strokes))).push(pixel);
  return [...members].filter(([, own]) => own.length).map(([group, own]) => ({
    group,
    kinds: kindsAround(frame, own, group.reach),
    last: { frame, pixels: own },
    strongest: own.reduce((most, pixel) => Math.max(most, frame.levels[pixel]), 0) + Math.round(EXTRA_STRENGTH * frame.levelCount),
    densest: usualDensity(frame, own),
    missed: 0,
  }));
}

/** The sorted `pixels` that continue the tracks in this frame, and the `tracks` for the next one. */
export function follow(frame, tracks, strokes) {
  const open = strokes ? where(frame.lit, (pixel) => strokes[pixel] !== SUBTRACTED) : frame.lit;
  const taken = new Uint8Array(frame.levels.length);
  const onward = tracks.map((track) => {
    const { find, travels, reach, whenMissing = (same) => same } = track.group;
    const found = find(frame, open, track, strokes);
    for (const pixel of found) taken[pixel] = 1;
    if (!found.length) return track.missed < MOST_MISSED && whenMissing({ ...track, missed: track.missed + 1 }, frame);
    return { ...track, missed: 0, last: { frame, pixels: found }, kinds: travels ? kindsAround(frame, found, reach) : track.kinds };
  });
  return { pixels: where(open, (pixel) => taken[pixel]), tracks: onward.filter(Boolean) };
}

/**
 * Solid echo that has vanished is waited for on the very squares that it last covered. If other
 * solid echo is on them, the two may have merged and cannot be told apart again.
 */
function waitInPlace(track, frame) {
  const kinds = kindsAround(track.last.frame, track.last.pixels, 0);
  return frame.lit.some((pixel) => frame.traits[pixel] & SOLID && kinds.at(pixel)) ? null : { ...track, kinds };
}

function findSolid(frame, open, track) {
  const isSameEcho = sameEchoTest(frame, open, track);
  return where(open, (pixel) => isSameEcho(pixel) && isAlike(frame, pixel, track));
}

/**
 * Speckle that is removed already need only be alike, as it joins up with any speckle nearby and
 * so is seldom the same echo twice. Speckle that is kept beside solid echo is often rain's edge.
 */
function findSpeckle(frame, open, track) {
  const isSameEcho = sameEchoTest(frame, open, track);
  const solid = cellsOf(where(frame.lit, (pixel) => frame.traits[pixel] & SOLID), frame, 2);
  const isSafe = (pixel) => frame.state[pixel] & REMOVED || (isSameEcho(pixel) && !solid.at(pixel));
  return where(open, (pixel) => isAlike(frame, pixel, track) && isSafe(pixel));
}

/** A test of whether a pixel's echo lies mostly on the track. If not, another one has come close. */
function sameEchoTest({ echo }, open, track) {
  const balance = new Int32Array(1 << 16);
  for (const pixel of open) balance[echo[pixel]] += track.kinds.at(pixel) ? 1 : -1;
  return (pixel) => balance[echo[pixel]] > 0;
}

function findDrawn(frame, open, track, strokes) {
  return where(open, (pixel) => strokes[pixel] === ADDED && isAlike(frame, pixel, track));
}

/** A dispute is carried to the disputed pixels of the same echo, and to nothing else. */
function findDisputed(frame, open, track) {
  const disputed = where(open, (pixel) => frame.traits[pixel] & DISPUTED);
  const echoes = new Set(where(disputed, track.kinds.at).map((pixel) => frame.echo[pixel]));
  return where(disputed, (pixel) => echoes.has(frame.echo[pixel]));
}

function isAlike(frame, pixel, { kinds, strongest, densest }) {
  if (!(kinds.at(pixel) & kindOf(frame, pixel)) || frame.levels[pixel] > strongest) return false;
  return densest >= FULL_DENSITY || density(frame, pixel) <= densest;
}

/** One of four bits: for solid echo or speckle that is removed or kept. */
function kindOf({ traits, state }, pixel) {
  return (traits[pixel] & SOLID ? 4 : 1) << (state[pixel] & REMOVED ? 1 : 0);
}

function kindsAround(frame, pixels, reach) {
  return cellsOf(pixels, frame, reach, (pixel) => kindOf(frame, pixel));
}

/** The density that all but a few of these pixels stay within. Among many, some are dense by chance. */
function usualDensity(frame, pixels) {
  const densities = Uint8Array.from(pixels, (pixel) => density(frame, pixel)).sort();
  return densities.at(-1 - Math.floor(pixels.length * DENSE_BY_CHANCE));
}

function density({ echo, width }, pixel) {
  const [left, right] = [Math.max(-2, -(pixel % width)), Math.min(2, width - 1 - (pixel % width))];
  let count = 0;
  for (let middle = pixel - 2 * width; middle <= pixel + 2 * width; middle += width) {
    for (let by = left; by <= right; by += 1) count += echo[middle + by] > 0;
  }
  return count;
}
