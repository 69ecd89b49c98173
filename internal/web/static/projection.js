// @ts-check
// Flattens the cost space onto the screen, so that the distance between two dots stands for their round trip.

/** @import {Member, Point} from './types.js' */
import { sum } from './units.js';

/** @typedef {{points: Point[], pixelsPerMS: number}} Projection */

/** How many pairs one projection may visit. It bounds the work on a large overlay. */
const pairBudget = 1_000_000;
const turns = 36;

/** @param {Point} a @param {Point} b */
export const distance = (a, b) => Math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2);

/** @param {number} count @param {number} most */
const roundsFor = (count, most) => Math.max(2, Math.min(most, pairBudget / count ** 2));

/**
 * @param {Member[]} nodes
 * @param {{left: number, top: number, right: number, bottom: number}} box
 * @param {number} spacing the least distance between dots
 * @param {(Point|undefined)[]} before where each was last drawn
 * @returns {Projection}
 */
export function project(nodes, box, spacing, before) {
  const projection = fit(flatten(nodes), box, before), { points } = projection;
  for (let round = 0; round < roundsFor(points.length, 100) && separate(points, spacing); round++) {
    for (const p of points) {
      p.x = Math.min(box.right, Math.max(box.left, p.x));
      p.y = Math.min(box.bottom, Math.max(box.top, p.y));
    }
  }
  return projection;
}

/** Starts from the two longest axes (FastMap), then lowers the stress by majorisation. @param {Member[]} nodes */
function flatten(nodes) {
  const rtts = nodes.map(({ coordinate: a }) => nodes.map(({ coordinate: b }) => (
    a === b ? 0 : Math.max(0.1, Math.hypot(...a.point.map((value, d) => value - b.point[d])) + a.height + b.height))));
  const xs = axis(rtts), ys = axis(rtts.map((row, i) => row.map((rtt, j) => Math.sqrt(Math.max(0, rtt ** 2 - (xs[i] - xs[j]) ** 2)))));
  // The nudge parts nodes that have the same coordinate.
  const points = nodes.map((_, i) => ({ x: xs[i] + 0.01 * Math.cos(i * 2.4), y: ys[i] + 0.01 * Math.sin(i * 2.4) }));
  for (let round = 0; points.length > 1 && round < roundsFor(points.length, 60); round++) {
    points.forEach((p, i) => {
      let x = 0, y = 0, weights = 0;
      points.forEach((q, j) => {
        if (i === j) return;
        const stretch = rtts[i][j] / (distance(p, q) || 1), weight = 1 / rtts[i][j];
        x += weight * (q.x + (p.x - q.x) * stretch);
        y += weight * (q.y + (p.y - q.y) * stretch);
        weights += weight;
      });
      [p.x, p.y] = [x / weights, y / weights];
    });
  }
  return points;
}

/** Returns each node's place along the line between two that are far apart. @param {number[][]} distances */
function axis(distances) {
  /** @param {number} from */
  const furthest = (from) => distances[from].indexOf(Math.max(...distances[from]));
  const a = furthest(0), b = furthest(a), length = distances[a][b];
  return distances.map((row) => (length > 0 ? (row[a] ** 2 + length ** 2 - row[b] ** 2) / (2 * length) : 0));
}

/**
 * Turns and mirrors the points to fill the box, while staying near the last drawing.
 * @param {Point[]} flat @param {Parameters<typeof project>[1]} box @param {(Point|undefined)[]} before
 */
function fit(flat, box, before) {
  const width = box.right - box.left, height = box.bottom - box.top;
  let best = { points: flat, pixelsPerMS: 1, score: -Infinity };
  for (let turn = 0; turn < 2 * turns; turn++) {
    const cos = Math.cos(2 * Math.PI * turn / turns), sin = Math.sin(2 * Math.PI * turn / turns), mirror = turn < turns ? 1 : -1;
    const xs = flat.map((p) => p.x * cos - p.y * sin), ys = flat.map((p) => mirror * (p.x * sin + p.y * cos));
    const [x0, x1, y0, y1] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    const pixelsPerMS = Math.min(width / Math.max(x1 - x0, 0.01), height / Math.max(y1 - y0, 0.01));
    const points = xs.map((x, i) => ({
      x: box.left + width / 2 + (x - (x0 + x1) / 2) * pixelsPerMS, y: box.top + height / 2 + (ys[i] - (y0 + y1) / 2) * pixelsPerMS,
    }));
    const shift = sum([...points.keys()], (i) => distance(points[i], before[i] ?? points[i])) / points.length;
    // Mirror images tie. The last term settles it, so that every page shows the same side up.
    const score = Math.log(pixelsPerMS) - 2 * shift / width + (points[0].x - points[0].y) / (1000 * width);
    if (score > best.score) best = { points, pixelsPerMS, score };
  }
  return best;
}

/** Pushes apart the dots that are too close, and reports whether there were any. @param {Point[]} points @param {number} spacing */
function separate(points, spacing) {
  let crowded = false;
  points.forEach((p, i) => {
    for (let j = 0; j < i; j++) {
      const q = points[j], gap = distance(p, q);
      if (gap >= spacing - 0.5) continue;
      const angle = gap > 0 ? Math.atan2(p.y - q.y, p.x - q.x) : i, push = (spacing - gap) / 2;
      const dx = push * Math.cos(angle), dy = push * Math.sin(angle);
      [p.x, p.y, q.x, q.y, crowded] = [p.x + dx, p.y + dy, q.x - dx, q.y - dy, true];
    }
  });
  return crowded;
}
