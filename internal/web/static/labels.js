// @ts-check
// Finds room for labels on the map.

/** @import {Point} from './types.js' */

/** @typedef {Point & {width: number, height: number}} Box Its point is its centre. */

/** Where a label may stand from its dot, best first. */
const sides = [[0, 1], [0, -1], [1, 0], [-1, 0], [0.8, 0.8], [-0.8, 0.8], [0.8, -0.8], [-0.8, -0.8]];

/** @param {Box} a @param {Box} b */
const overlap = (a, b) => 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;

const ruler = new OffscreenCanvas(1, 1).getContext('2d');

/** @param {string} text @param {string} style such as "600 12px" */
export function textWidth(text, style) {
  if (!ruler) return 7 * text.length;
  ruler.font = `${style} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

export class Room {
  /** @type {Box[]} */
  #taken = [];

  /** @param {number} width @param {number} height */
  constructor(width, height) {
    this.width = width;
    this.height = height;
  }

  /** @param {Box} box */
  take(box) {
    this.#taken.push(box);
    return box;
  }

  /** Takes the box if it is free. @param {Box} box */
  claim(box) {
    const inside = box.x > box.width / 2 && box.x < this.width - box.width / 2 && box.y > box.height / 2 && box.y < this.height - box.height / 2;
    return inside && !this.#taken.some((other) => overlap(box, other)) ? this.take(box) : undefined;
  }

  /**
   * Takes a box beside a dot, at the first of the gaps that has room, and on the side with the fewest lines.
   * @param {Point} dot @param {number} width @param {number} height @param {number[]} gaps @param {Point[]} linked where its lines go
   */
  beside(dot, width, height, gaps, linked) {
    /** @param {number[]} side */
    const crossings = ([dx, dy]) => linked.filter((p) => Math.cos(Math.atan2(p.y - dot.y, p.x - dot.x) - Math.atan2(dy, dx)) > 0.5).length;
    const order = sides.toSorted((a, b) => crossings(a) - crossings(b));
    for (const gap of gaps) {
      for (const [dx, dy] of order) {
        const box = this.claim({ x: dot.x + dx * gap + Math.sign(dx) * width / 2, y: dot.y + dy * gap + Math.sign(dy) * height / 2, width, height });
        if (box) return box;
      }
    }
    return undefined;
  }
}
