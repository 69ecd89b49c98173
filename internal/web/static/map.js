// @ts-check
// The map of the cost space: nodes where their coordinates put them, the tasks on them, and streams drawn by rate.

/** @import {Status, Query, Task, Member, Point} from './types.js' */
/** @import {Timeline} from './timeline.js' */
/** @import {Stream} from './streams.js' */
import { h, redraw, svg, widthOf } from './dom.js';
import { Room, textWidth } from './labels.js';
import { Motion } from './motion.js';
import { nodeLink } from './parts.js';
import { distance, project } from './projection.js';
import { arc, bendPast, streamsOf, strokeFor } from './streams.js';
import { count, duration, rate, roundUp, shorten, some, sum } from './units.js';

/** The map stays as it is until a node's place is this many pixels out. Coordinates never stop drifting. */
const slack = 36;
/** With more nodes or lines than these, the map is drawn finer, and without moving dots. */
const fewNodes = 24, fewLines = 40;
const glideMS = 700, moveMS = 2000, trailMS = 20_000;

export class CostMap {
  #timeline;
  #height;
  #motion = new Motion();
  /** @type {Map<string, Point>} Where each node belongs. */
  #places = new Map();
  #pixelsPerMS = 0;
  /** @type {{status?: Status, width: number}} What the places were worked out for. */
  #laidOut = { width: 0 };
  /** The node under the pointer or with the focus, and the one that Tab stops at. */
  #active = '';
  #tabStop = '';

  /** @param {Timeline} timeline @param {number} height */
  constructor(timeline, height) {
    this.#timeline = timeline;
    this.#height = height;
  }

  /** @param {Status} status @param {Query[]} queries those to show */
  draw(status, queries) {
    const width = widthOf('map'), height = this.#height, nodes = status.nodes.filter((node) => node.state !== 'left');
    if (width === 0 || nodes.length === 0) return h('div', { id: 'map' }, svg('svg', { height }));
    this.#layOut(status, nodes, width);
    const streams = streamsOf(status, queries, this.#timeline).filter(({ from, to }) => this.#places.has(from) && this.#places.has(to));
    const at = new Map([...this.#places].map(([name, place]) => [name, this.#motion.toward('node ' + name, place, glideMS)]));
    const dense = nodes.length > fewNodes, radius = dense ? 5 : 9, room = new Room(width, height - 30);
    for (const place of this.#places.values()) room.take({ ...place, width: 2 * radius, height: 2 * radius });
    /** @type {Scene} */
    const scene = { queries, streams, at, room, radius, dense };

    // Whatever asks first gets the best room: tasks, then the names that matter most, then figures.
    const ranked = nodes.toSorted((a, b) => importance(b, queries) - importance(a, queries));
    const early = ranked.filter((node) => !dense || importance(node, queries) > 1);
    const names = new Map(early.map((node) => [node.name, this.#name(node, scene)]));
    const tasks = this.#tasks(scene);
    for (const node of ranked.slice(early.length)) names.set(node.name, this.#name(node, scene));
    return h('div', { id: 'map', class: dense ? 'dense' : '' },
      svg('svg', { width, height, role: 'group', 'aria-label': 'Map of the nodes. Arrow keys go from one to the next.' },
        svg('g', { 'aria-hidden': 'true' }, streams.map((stream) => this.#stream(stream, scene))),
        svg('g', { 'aria-hidden': 'true' }, this.#trails(scene), !dense && this.#figures(scene)),
        svg('g', {}, tasks.map((tag) => tag?.stalk), tasks.map((tag) => tag?.label)),
        svg('g', {}, nodes.map((node) => this.#node(node, names.get(node.name), scene))),
        nodes.length > 1 && this.#scale()),
      h('p', { class: 'caption' }, this.#caption(nodes, scene)));
  }

  /** @param {Status} status @param {Member[]} nodes @param {number} width */
  #layOut(status, nodes, width) {
    if (status === this.#laidOut.status && width === this.#laidOut.width) return;
    const resized = width !== this.#laidOut.width, margin = Math.min(90, width / 8);
    const box = { left: margin, top: 48, right: width - margin, bottom: this.#height - 72 };
    const spacing = Math.min(84, 0.42 * Math.sqrt(width * this.#height / nodes.length));
    const before = nodes.map((node) => this.#places.get(node.name));
    const { points, pixelsPerMS } = project(nodes, box, spacing, resized ? [] : before);
    const drift = points.map((p, i) => (before[i] ? distance(p, before[i]) : Infinity));
    if (resized || nodes.length !== this.#places.size || sum(drift, (d) => d) > slack * nodes.length || Math.max(...drift) > 3 * slack) {
      this.#places = new Map(nodes.map((node, i) => [node.name, points[i]]));
      this.#pixelsPerMS = pixelsPerMS;
    }
    if (resized) this.#motion.forget();
    if (!this.#places.has(this.#tabStop)) this.#tabStop = nodes[0].name;
    this.#laidOut = { status, width };
  }

  /** @param {string} name */
  #place(name) {
    return this.#places.get(name) ?? { x: 0, y: 0 };
  }

  /** Returns a point on each line at a node, as it will be once all has settled. @param {string} name @param {Scene} scene */
  #linked(name, scene) {
    return scene.streams.filter(({ from, to }) => from === name || to === name).map((stream) => this.#course(stream, { ...scene, at: this.#places }).along(stream.from === name ? 0.2 : 0.8));
  }

  /** Returns where a node's name fits, from its dot. @param {Member} node @param {Scene} scene */
  #name({ name }, scene) {
    const place = this.#place(name), width = textWidth(shorten(name, 20), scene.dense ? '500 10.5px' : '600 13px') + 4;
    const box = scene.room.beside(place, width, scene.dense ? 12 : 16, [scene.radius + (scene.dense ? 2 : 6)], this.#linked(name, scene));
    return box && { x: box.x - place.x, y: box.y - place.y };
  }

  /** @param {Member} node @param {Point|undefined} label @param {Scene} scene */
  #node(node, label, { queries, at, radius }) {
    const { name } = node, { x, y } = at.get(name) ?? this.#place(name), active = name === this.#active;
    const kinds = new Set(queries.flatMap((q) => q.tasks.filter((task) => task.node === name).map((task) => task.kind)));
    /** @param {string} next */
    const activate = (next) => { this.#active = next; redraw(); };
    const offset = label ?? { x: 0, y: -radius - 9 };
    return svg('a', {
      id: 'dot-' + name, href: nodeLink(name), tabindex: name === this.#tabStop ? 0 : -1, 'aria-label': `${name}, ${node.state}`,
      class: `node ${node.state}` + (kinds.size === 0 ? ' unused' : '') + (active ? ' active' : ''), transform: `translate(${x.toFixed(1)},${y.toFixed(1)})`,
      onpointerenter: () => activate(name), onpointerleave: () => activate(''),
      onfocus: () => activate(this.#tabStop = name), onblur: () => activate(''),
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#step(name, event),
    },
    svg('circle', { class: 'halo', r: radius + 6 }),
    kinds.has('sink') ? svg('rect', { class: 'dot', x: -radius, y: -radius, width: 2 * radius, height: 2 * radius, rx: 3 }) : svg('circle', { class: 'dot', r: radius - 1 }),
    node.state !== 'alive' && svg('path', { class: 'cross', d: 'M-3,-3 3,3M-3,3 3,-3' }),
    (label || active) && svg('text', { x: offset.x, y: offset.y }, shorten(name, 20)));
  }

  /** Moves the focus to the nearest node in an arrow key's direction. @param {string} from @param {KeyboardEvent} event */
  #step(from, event) {
    const quarter = ['ArrowRight', 'ArrowDown', 'ArrowLeft', 'ArrowUp'].indexOf(event.key), here = this.#place(from);
    if (quarter < 0) return;
    event.preventDefault();
    const ahead = [...this.#places].map(([name, p]) => ({ name, cost: distance(here, p) / Math.cos(Math.atan2(p.y - here.y, p.x - here.x) - quarter * Math.PI / 2) }));
    const [next] = ahead.filter(({ cost }) => cost > 0).sort((a, b) => a.cost - b.cost);
    if (next) document.getElementById('dot-' + next.name)?.focus();
  }

  /** @param {Stream} stream @param {Scene} scene */
  #course({ from, to, lane }, { at, streams }) {
    const a = this.#place(from), b = this.#place(to);
    return arc(at.get(from) ?? a, at.get(to) ?? b, streams.length > fewLines ? 0.1 : bendPast(a, b, [...this.#places.values()]), lane);
  }

  /** @param {Stream} stream @param {Scene} scene */
  #stream(stream, scene) {
    const { from, to, query, rate: bytes } = stream, { streams, dense } = scene;
    const { path } = this.#course(stream, scene), stroke = strokeFor(bytes) * (dense ? 0.6 : 1);
    const mood = !this.#active ? '' : this.#active === from || this.#active === to ? ' lit' : ' dimmed';
    return svg('g', { class: `stream ${this.#timeline.colour(query)}${mood}`, 'data-key': `${from} ${to} ${query}` },
      svg('path', { class: bytes > 0 ? 'bed' : 'bed dry', d: path, 'stroke-width': stroke }),
      bytes > 0 && streams.length <= fewLines && svg('path', { class: 'flow', d: path, 'stroke-width': Math.max(3, stroke * 0.7) }));
  }

  /** Writes the rate and round trip on the busiest lines that have room. @param {Scene} scene */
  #figures(scene) {
    const shown = scene.streams.filter((s) => s.rate >= 1 && (!this.#active || this.#active === s.from || this.#active === s.to));
    // By order of magnitude, so that two lines of about one rate do not take turns at the same spot.
    return shown.toSorted((a, b) => Math.round(Math.log10(b.rate)) - Math.round(Math.log10(a.rate))).map((s) => {
      const text = rate(s.rate) + (s.rtt ? ' · ' + duration(s.rtt) : ''), width = textWidth(text, '550 11px') + 14;
      const spot = [0.5, 0.38, 0.62, 0.26, 0.74].map(this.#course(s, scene).along).find((p) => scene.room.claim({ ...p, width: 116, height: 22 }));
      return spot && svg('g', { class: `figure ${this.#timeline.colour(s.query)}` },
        svg('rect', { x: spot.x - width / 2, y: spot.y - 9, width, height: 18, rx: 9 }), svg('text', spot, text));
    });
  }

  /** Draws a tag for each task that the placer or the router chose a node for. @param {Scene} scene */
  #tasks(scene) {
    /** A relay stays in the status after its last byte. @param {Query} q @param {Task} task */
    const relaying = (q, task) => task.kind === 'relay' && scene.streams.some((s) => s.query === q.name && s.to === task.node && s.rate > 0);
    return scene.queries.flatMap((q) => q.tasks.filter((task) => (task.free || relaying(q, task)) && this.#places.has(task.node)).map((task) => {
      const name = task.kind === 'relay' ? 'relay' : task.id, key = `task ${q.name} ${task.id}`;
      const text = scene.queries.length > 1 ? `${shorten(q.name, 16)} · ${name}` : name, width = textWidth(text, '600 11px') + 16;
      const box = scene.room.beside(this.#place(task.node), width + 4, 24, [0, 22, 46].map((gap) => scene.radius + 6 + gap), this.#linked(task.node, scene));
      if (!box) return undefined;
      const moving = q.moves.some((move) => move.task === task.id && this.#timeline.now - Date.parse(move.at) < 4 * moveMS);
      const { x, y } = this.#motion.toward(key, box, moving ? moveMS : glideMS), dot = scene.at.get(task.node) ?? box;
      const colour = this.#timeline.colour(q.name);
      return {
        stalk: distance(box, { x, y }) < slack && svg('line', { class: `stalk ${colour}`, x1: dot.x, y1: dot.y, x2: x, y2: y }),
        label: svg('g', { class: `task ${colour}` + (moving ? ' moving' : ''), 'data-key': key },
          svg('rect', { x: x - width / 2, y: y - 10, width, height: 20, rx: 10 }), svg('text', { x, y }, text)),
      };
    }));
  }

  /** Marks the way that tasks have lately come. @param {Scene} scene */
  #trails({ queries, at, room }) {
    return queries.flatMap((q) => q.moves.filter((move) => this.#timeline.now - Date.parse(move.at) < trailMS).map((move) => {
      const from = at.get(move.from), to = at.get(move.to);
      if (!from || !to) return undefined;
      const text = shorten(`moved: ${move.reason}`, 48), { path, along } = arc(from, to, -0.3, 1);
      const box = room.beside(along(0.5), textWidth(text, '600 11px') + 8, 18, [6, 30], [from, to]);
      return svg('g', { class: `trail ${this.#timeline.colour(q.name)}`, 'data-key': `${q.name} ${move.task} ${move.at}` },
        svg('circle', { cx: from.x, cy: from.y, r: 15 }), svg('path', { d: path }), box && svg('text', { x: box.x, y: box.y }, text));
    }));
  }

  #scale() {
    const ms = roundUp(50 / this.#pixelsPerMS), length = ms * this.#pixelsPerMS, y = this.#height - 12;
    return svg('g', { class: 'scale' }, svg('path', { d: `M16,${y - 4}v4h${length.toFixed(1)}v-4` }), svg('text', { x: 24 + length, y: y - 2 }, `about ${duration(ms)} of round trip`));
  }

  /** Describes the active node, or else the symbols. @param {Member[]} nodes @param {Scene} scene */
  #caption(nodes, { queries, streams }) {
    const node = nodes.find(({ name }) => name === this.#active);
    if (!node) {
      return [['source', 'runs tasks'], ['sink', 'has a sink'], ['unused', 'idle'], ['gone', 'unreachable'], ['wide', 'wider is more bytes/s']]
        .map(([symbol, meaning]) => h('span', { class: `symbol ${symbol}` }, meaning));
    }
    const tasks = queries.flatMap((q) => q.tasks.filter((task) => task.node === node.name).map((task) => `${task.kind} of ${q.name}`));
    /** @param {'from'|'to'} end */
    const total = (end) => rate(sum(streams, (stream) => (stream[end] === node.name ? stream.rate : 0)));
    return [h('span', {}, h('b', {}, node.name), ` is ${node.state}, takes in ${total('to')} and sends ${total('from')}. ${count(tasks.length, 'task')}${tasks.length ? ': ' : ''}${some(tasks)}.`)];
  }
}

/** @typedef {{queries: Query[], streams: Stream[], at: Map<string, Point>, room: Room, radius: number, dense: boolean}} Scene */

/** @param {Member} node @param {Query[]} queries */
function importance(node, queries) {
  const tasks = queries.flatMap((q) => q.tasks.filter((task) => task.node === node.name));
  return node.state !== 'alive' ? 3 : tasks.some((task) => task.kind !== 'source') ? 2 : Math.min(1, tasks.length);
}
