// @ts-check
// A query's tasks, from sources on the left to the sink on the right, and the table that says why each is where it is.

/** @import {Query, Task} from './types.js' */
import { h, svg, widthOf } from './dom.js';
import { troubled } from './health.js';
import { badge, nodeLink, table } from './parts.js';
import { strokeFor } from './streams.js';
import { duration, rate, shorten, size, sum, visible } from './units.js';

/** @typedef {{tasks: Task[], x: number, y: number}} Box One task, or the many that did not fit. */

const boxWidth = 124, boxHeight = 38, rowHeight = 46, leastGap = 26, mostRows = 9;

/** Sorts tasks into columns by their distance from the sources, each in the order of its consumers. @param {Task[]} tasks */
function columnsOf(tasks) {
  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @type {Task[][]} */
  const columns = [];
  // Producers come before their consumers.
  for (const task of tasks) {
    const depth = Math.max(0, ...(task.inputs ?? []).map((id) => 1 + (depths.get(id) ?? 0)));
    depths.set(task.id, depth);
    (columns[depth] ??= []).push(task);
  }
  const filled = columns.filter(Boolean);
  for (let i = filled.length - 2; i >= 0; i--) {
    const later = filled.slice(i + 1).flat();
    const rank = new Map(filled[i].map((task) => [task, later.findIndex((other) => other.inputs?.includes(task.id))]));
    filled[i].sort((a, b) => (rank.get(a) ?? 0) - (rank.get(b) ?? 0));
  }
  return filled;
}

/**
 * Folds a long column. Troubled tasks keep their own boxes, and the rest share one for each consumer.
 * @param {Task[]} column @param {Task[]} all
 */
function fold(column, all) {
  if (column.length <= mostRows) return column.map((task) => [task]);
  /** @param {Task} task */
  const consumer = (task) => all.find((other) => other.inputs?.includes(task.id));
  const consumers = new Set(column.map(consumer)), grouped = consumers.size <= mostRows - 2, spare = mostRows - (grouped ? consumers.size : 1);
  const alone = new Set([...column.filter(troubled), ...(consumers.size > 1 && grouped ? [] : column.filter((task) => !troubled(task)))].slice(0, spare));
  return (grouped ? [...consumers].map((one) => column.filter((task) => consumer(task) === one)) : [column])
    .flatMap((group) => [...group.filter((task) => alone.has(task)).map((task) => [task]), group.filter((task) => !alone.has(task))])
    .filter((group) => group.length > 0);
}

/** @param {Query} q @param {string} id of the element */
export function taskGraph(q, id) {
  const tasks = q.tasks.filter((task) => task.kind !== 'relay'), columns = columnsOf(tasks).map((column) => fold(column, tasks));
  const width = Math.max(widthOf(id), columns.length * (boxWidth + leastGap) - leastGap);
  const height = rowHeight * Math.max(4, ...columns.map((column) => column.length));
  /** @type {Map<string, Box>} */
  const boxes = new Map();
  columns.forEach((column, i) => {
    let free = 0;
    column.forEach((group, j) => {
      const feeding = [...new Set(group.flatMap((task) => task.inputs ?? []).flatMap((input) => boxes.get(input) ?? []))];
      const wanted = feeding.length > 0 ? sum(feeding, (box) => box.y) / feeding.length : (j + 0.5) * height / column.length;
      const y = Math.min(Math.max(wanted, free + rowHeight / 2), height - (column.length - j - 0.5) * rowHeight);
      const box = { tasks: group, x: 1 + (width - boxWidth - 2) * i / Math.max(1, columns.length - 1), y };
      for (const task of group) boxes.set(task.id, box);
      free = y + rowHeight / 2;
    });
  });
  const all = [...new Set(boxes.values())];
  return h('div', { id, class: 'graph', tabindex: 0, role: 'img', 'aria-label': 'The task graph. The table of tasks says the same.' },
    svg('svg', { width, height }, all.flatMap((to) => all.map((from) => edge(from, to))), all.map(drawBox)));
}

/** @param {Box} from @param {Box} to */
function edge(from, to) {
  const senders = from.tasks.filter((task) => to.tasks.some((consumer) => consumer.inputs?.includes(task.id)));
  const x = from.x + boxWidth, bend = to.x - Math.min(to.x - x, 160) / 2;
  return senders.length > 0 && svg('path', {
    class: 'edge', d: `M${x},${from.y}C${bend},${from.y} ${bend},${to.y} ${to.x},${to.y}`, 'stroke-width': strokeFor(sum(senders, (task) => task.bytes_per_s)),
  });
}

/** @param {Box} box */
function drawBox({ tasks, x, y }) {
  const [task] = tasks, alone = tasks.length === 1, sick = tasks.filter(troubled);
  const name = task.kind === 'source' ? task.id.split('-')[0] : task.free ? task.id : task.kind;
  const flow = name + (task.kind === 'sink' ? '' : ' · ' + rate(sum(tasks, (each) => each.bytes_per_s)));
  const detail = sick.length === 0 ? flow : alone ? task.condition ?? '' : `${sick.length} in trouble`;
  return svg('g', { class: 'box' + (task.free ? ' free' : '') + (sick.length ? ' troubled' : '') + (alone ? '' : ' folded'), transform: `translate(${x},${y - boxHeight / 2})` },
    svg('rect', { width: boxWidth, height: boxHeight, rx: 7 }),
    svg('text', { class: 'name', x: 9, y: 16 }, alone ? shorten(task.node, 15) : `${tasks.length} nodes`), svg('text', { x: 9, y: 30 }, shorten(detail, 21)));
}

/** Lists first the tasks whose place was a choice, and those in trouble. @param {Query} q */
export function taskTable(q) {
  /** @param {Task} task */
  const rank = (task) => (task.free ? 0 : task.kind === 'relay' ? 1 : troubled(task) ? 2 : task.kind === 'sink' ? 3 : 4);
  const headings = [
    ...['Task', 'Node', 'Why it is there', 'What it does'].map((name) => h('th', { scope: 'col' }, name)),
    ...['Sends', 'Round trip', 'State'].map((name) => h('th', { scope: 'col', class: 'number' }, name)),
  ];
  return table('Tasks', headings, q.tasks.toSorted((a, b) => rank(a) - rank(b)).map((task) => h('tr', { 'data-key': task.id },
    h('th', { scope: 'row' }, task.id, troubled(task) && badge('warn', task.condition ?? ''), task.pinned && h('span', { class: 'tag' }, 'pinned')),
    h('td', {}, h('a', { href: nodeLink(task.node) }, task.node)),
    h('td', { class: 'prose' }, task.reason),
    h('td', { class: 'prose muted' }, visible((task.steps ?? []).join(' → '))),
    h('td', { class: 'number' }, task.kind === 'sink' ? '' : task.kind === 'relay' ? size(task.bytes) : rate(task.bytes_per_s)),
    h('td', { class: 'number' }, task.rtt_ms > 0 && duration(task.rtt_ms)),
    h('td', { class: 'number' }, task.state_bytes ? size(task.state_bytes) : ''))));
}
