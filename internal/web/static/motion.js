// @ts-check
// Things on the map glide to their new places.

/** @import {Point} from './types.js' */
import { redraw } from './dom.js';
import { distance } from './projection.js';

const still = matchMedia('(prefers-reduced-motion: reduce)');

export class Motion {
  /** @type {Map<string, {from: Point, to: Point, began: number, length: number}>} */
  #glides = new Map();

  /**
   * Returns where a thing is now, on its way to a goal, and asks for another frame until it is there.
   * @param {string} key @param {Point} goal @param {number} length of a new glide, in milliseconds
   */
  toward(key, goal, length) {
    const now = performance.now(), glide = this.#glides.get(key) ?? { from: goal, to: goal, began: -Infinity, length };
    const t = Math.min(1, (now - glide.began) / glide.length), eased = t * t * (3 - 2 * t);
    const at = { x: glide.from.x + (glide.to.x - glide.from.x) * eased, y: glide.from.y + (glide.to.y - glide.from.y) * eased };
    const diverted = distance(goal, glide.to) > 0.5;
    this.#glides.set(key, diverted ? { from: at, to: goal, began: now, length } : glide);
    if (still.matches) return goal;
    if (diverted || t < 1) redraw();
    return at;
  }

  /** Puts everything at its next goal at once. */
  forget() {
    this.#glides.clear();
  }
}
