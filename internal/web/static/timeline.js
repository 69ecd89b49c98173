// @ts-check
// What the page has seen since it opened. The status has totals; their differences give rates and events.

/** @import {Status, Query, Tone} from './types.js' */
import { health } from './health.js';
import { duration } from './units.js';

/**
 * @typedef {{at: number, offered: number, admitted: number, lag: number}} Sample Rates are rows a second.
 * @typedef {{at: number, tone: Tone, text: string}} Happening
 */

/** How far back the charts reach, in milliseconds. */
export const memoryMS = 300_000;
/** Sources count once a second, so a rate over less than a few would flicker. */
const smoothingMS = 4000;
const keptEvents = 50;
const colours = 8;

export class Timeline {
  /** @type {Status[]} The latest, and those back to smoothingMS before it. */
  #recent = [];
  /** @type {Map<string, Sample[]>} */
  #samples = new Map();
  /** @type {Map<string, number>} */
  #colours = new Map();
  /** @type {Map<string, number>} Each link's usual round trip. */
  #rtts = new Map();
  /** @type {Happening[]} */
  #events = [];
  /** @type {Map<string, number>} */
  #rates = new Map();
  /** The node's clock at the latest status. The browser's may be wrong. */
  now = 0;

  /** @param {Status} status */
  add(status) {
    const previous = this.#recent.at(-1), now = Date.parse(status.as_of);
    if (now < this.now) this.#samples.clear();
    // After a pause, an average over the whole gap would pass for the present rate.
    if (now < this.now || now - this.now > 5 * smoothingMS) this.#recent = [];
    this.now = now;
    this.#recent.push(status);
    while (this.#recent.length > 2 && now - Date.parse(this.#recent[1].as_of) >= smoothingMS) this.#recent.shift();
    const base = this.#recent[0], seconds = (now - Date.parse(base.as_of)) / 1000;
    this.#assignColours(status);
    this.#addSamples(status, base, seconds);
    const before = linkBytes(base);
    this.#rates = new Map([...linkBytes(status)].map(([key, bytes]) => [key, seconds > 0 ? Math.max(0, bytes - (before.get(key) ?? bytes)) / seconds : 0]));
    this.#noteChanges(status, previous);
  }

  /** @param {string} query */
  samples(query) {
    return this.#samples.get(query) ?? [];
  }

  /** Returns the class that colours a query. @param {string} query */
  colour(query) {
    return 'c' + (this.#colours.get(query) ?? 0);
  }

  /** Returns a query's bytes a second from one node to the next. @param {string} from @param {string} to @param {string} query */
  rate(from, to, query) {
    return this.#rates.get(`${from} ${to} ${query}`) ?? 0;
  }

  /** Returns what has happened, newest first. Moves come from the status, so they include those before the page opened. */
  events() {
    /** @type {Happening[]} */
    const moves = (this.#recent.at(-1)?.queries ?? []).flatMap((q) => q.moves.map((move) => (
      { at: Date.parse(move.at), tone: 'idle', text: `${q.name}: ${move.task} moved from ${move.from} to ${move.to}, ${move.reason}` })));
    return [...this.#events, ...moves].sort((a, b) => b.at - a.at).slice(0, keptEvents);
  }

  /** @param {Status} status */
  #assignColours(status) {
    const names = new Set(status.queries.map((q) => q.name));
    for (const name of this.#colours.keys()) if (!names.has(name)) this.#colours.delete(name);
    for (const name of names) {
      if (this.#colours.has(name)) continue;
      const uses = Array(colours).fill(0);
      for (const colour of this.#colours.values()) uses[colour]++;
      this.#colours.set(name, uses.indexOf(Math.min(...uses)));
    }
  }

  /** @param {Status} status @param {Status} base @param {number} seconds */
  #addSamples(status, base, seconds) {
    /** @param {Query} q */
    const taken = (q) => q.rows.read - q.rows.shed - q.rows.queued;
    this.#samples = new Map(status.queries.map((q) => {
      const samples = this.samples(q.name).filter((sample) => this.now - sample.at <= memoryMS);
      const was = base.queries.find((other) => other.name === q.name);
      if (was && seconds > 0 && q.rows.read >= was.rows.read) {
        samples.push({ at: this.now, offered: (q.rows.read - was.rows.read) / seconds, admitted: Math.max(0, taken(q) - taken(was)) / seconds, lag: q.lag_ms });
        // The node gives this instant's fraction, which can be 1 between two bouts of shedding.
        if (q.rows.shed > was.rows.shed) q.admitted = 1 - (q.rows.shed - was.rows.shed) / Math.max(1, q.rows.read - was.rows.read);
      }
      return [q.name, samples];
    }));
  }

  /** @param {Status} status @param {Status} [previous] */
  #noteChanges(status, previous) {
    /** @param {Tone} tone @param {string} text */
    const note = (tone, text) => this.#events = [{ at: this.now, tone, text }, ...this.#events].slice(0, keptEvents);
    for (const node of previous ? status.nodes : []) {
      const was = previous?.nodes.find((other) => other.name === node.name)?.state;
      if (was === node.state) continue;
      if (node.state === 'alive') note('good', node.name + (was ? ' is back' : ' joined'));
      else note(node.state === 'left' ? 'idle' : 'bad', node.name + (node.state === 'left' ? ' was revoked' : ' cannot be reached'));
    }
    for (const q of status.queries) {
      const was = previous?.queries.find((other) => other.name === q.name), { tone, kind, text } = health(q);
      if (was && was.state !== 'starting' && health(was).kind !== kind) note(tone, `${q.name} is ${text}`);
    }
    // One end may notice a change before the other, so the slower direction speaks for both.
    const rtts = new Map(status.links.toSorted((a, b) => a.rtt_ms - b.rtt_ms).map(({ from, to, rtt_ms }) => [[from, to].sort().join(' and '), rtt_ms]));
    for (const [pair, rtt] of rtts) {
      const was = this.#rtts.get(pair);
      const changed = was && rtt && Math.max(rtt / was, was / rtt) > 2.5 && Math.abs(rtt - was) > 150;
      if (changed) note(rtt > was ? 'warn' : 'good', `The round trip between ${pair} ${rtt > was ? 'rose' : 'fell'} from ${duration(was)} to ${duration(rtt)}`);
      // A change that comes in two steps is still one change.
      if (changed || !was || Math.max(rtt / was, was / rtt) < 2) this.#rtts.set(pair, rtt);
    }
  }
}

/** @param {Status} status @returns {Map<string, number>} */
function linkBytes(status) {
  return new Map(status.links.flatMap((link) => Object.entries(link.queries ?? {}).map(([query, bytes]) => [`${link.from} ${link.to} ${query}`, bytes])));
}
