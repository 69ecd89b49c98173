// @ts-check
// What flows between nodes, as lines for the map.

/** @import {Status, Query, Point} from './types.js' */
/** @import {Timeline} from './timeline.js' */
import { distance } from './projection.js';

/** @typedef {{from: string, to: string, query: string, rate: number, rtt: number, lane: number}} Stream */

/** With more lines than this, those between the same two nodes are drawn as one. */
const mostLines = 120;

/**
 * Returns the links that carry the queries' bytes now, and those that their tasks will use when a window closes.
 * @param {Status} status @param {Query[]} queries @param {Timeline} timeline
 */
export function streamsOf(status, queries, timeline) {
  /** @type {Map<string, Stream>} */
  const found = new Map();
  const names = new Set(queries.map((q) => q.name));
  for (const { from, to, rtt_ms: rtt, queries: carried } of status.links) {
    for (const query of Object.keys(carried ?? {})) {
      const rate = timeline.rate(from, to, query);
      // What goes against the current is acknowledgements.
      if (rate > timeline.rate(to, from, query) && names.has(query)) found.set(`${from} ${to} ${query}`, { from, to, query, rate, rtt, lane: 0 });
    }
  }
  for (const q of queries) {
    const tasks = new Map(q.tasks.map((task) => [task.id, task])), carried = [...found.values()].filter(({ query }) => query === q.name);
    for (const { node: to, inputs } of q.tasks) {
      for (const input of inputs ?? []) {
        const task = tasks.get(input), key = `${task?.node} ${to} ${q.name}`;
        if (!task || task.node === to || found.has(key)) continue;
        // A relayed stream's bytes are on the links to and from its relay, and a lost node's rate is only its last word.
        const relayed = carried.some(({ from, to: next }) => from === task.node && tasks.has('relay-' + next));
        const still = relayed || task.condition === 'unreachable' || task.bytes_per_s < 1;
        found.set(key, { from: task.node, to, query: q.name, rate: still ? 0 : task.bytes_per_s, rtt: task.rtt_ms, lane: 0 });
      }
    }
  }
  /** @type {Map<string, Stream[]>} */
  const pairs = new Map();
  for (const stream of [...found.values()].sort((a, b) => a.query.localeCompare(b.query))) {
    const key = `${stream.from} ${stream.to}`, others = pairs.get(key) ?? [];
    pairs.set(key, [...others, { ...stream, lane: others.length }]);
  }
  const lines = [...pairs.keys()].sort().map((key) => pairs.get(key) ?? []);
  return found.size <= mostLines ? lines.flat() : lines.map((streams) => streams.reduce((a, b) => ({ ...(a.rate >= b.rate ? a : b), rate: a.rate + b.rate, lane: 0 })));
}

/** Width grows with the logarithm of the rate: a hairline at 10 B/s, and 14 pixels from 1 MB/s. @param {number} rate */
export function strokeFor(rate) {
  return Math.min(14, 1.5 + 0.5 * Math.max(0, Math.log10(rate || 1) - 1) ** 2);
}

/**
 * Chooses how a line bends, so that it does not seem to pass through a node that it has nothing to do with.
 * @param {Point} a @param {Point} b @param {Point[]} dots
 */
export function bendPast(a, b, dots) {
  const others = dots.filter((dot) => dot !== a && dot !== b), enough = 48;
  /** @param {number} bend */
  const clearance = (bend) => {
    const { along } = arc(a, b, bend, 0), points = Array.from({ length: 15 }, (_, i) => along((i + 1) / 16));
    return Math.min(enough, ...others.flatMap((dot) => points.map((p) => distance(p, dot))));
  };
  return [0.1, -0.1, 0.22, -0.22].reduce((best, bend) => (clearance(bend) > clearance(best) + 4 ? bend : best));
}

/** Each lane bends further than the last. @param {Point} a @param {Point} b @param {number} least a share of the length @param {number} lane */
export function arc(a, b, least, lane) {
  const bend = least + Math.sign(least) * 56 * lane / (distance(a, b) || 1);
  const x = (a.x + b.x) / 2 - (b.y - a.y) * bend, y = (a.y + b.y) / 2 + (b.x - a.x) * bend;
  return {
    path: `M${a.x.toFixed(1)},${a.y.toFixed(1)}Q${x.toFixed(1)},${y.toFixed(1)} ${b.x.toFixed(1)},${b.y.toFixed(1)}`,
    /** @param {number} t from 0 to 1 */
    along: (t) => ({ x: (1 - t) ** 2 * a.x + 2 * t * (1 - t) * x + t ** 2 * b.x, y: (1 - t) ** 2 * a.y + 2 * t * (1 - t) * y + t ** 2 * b.y }),
  };
}
