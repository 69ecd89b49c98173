// @ts-check
// The table of nodes.

/** @import {Page, Status, Member} from './types.js' */
/** @import {Child} from './dom.js' */
import { h, redraw } from './dom.js';
import { badge, card, empty, table } from './parts.js';
import { ago, count, duration, percent, size, sum, visible } from './units.js';

/** @typedef {{name: string, number?: boolean, order: (node: Member) => number|string, show: (node: Member) => Child}} Field */

/** A clock that is further out than this shifts windows enough to notice. */
const skewMS = 1000;

/** @param {Member} node */
const tagsOf = (node) => [
  ...Object.entries(node.labels).map(([key, value]) => `${key}=${value}`),
  ...(node.outbound_only ? ['outbound only'] : []), ...(node.drained ? ['drained'] : []),
  ...(node.retirement ? [node.retirement.done ? 'retired' : `retiring, and waiting for ${node.retirement.waiting_for.join('; ')}`] : []),
];

/** @param {Status} status @returns {Field[]} */
function fieldsOf(status) {
  /** @param {Member} node */
  const silence = (node) => (node.name === status.seen_from ? 0 : node.last_contact ? Date.parse(status.as_of) - Date.parse(node.last_contact) : Infinity);
  /** @param {Member} node */
  const tasks = (node) => sum(status.queries, (q) => q.tasks.filter((task) => task.node === node.name).length);
  /** The largest comes first. @param {string} name @param {(node: Member) => number} value @param {(value: number) => Child} format @returns {Field} */
  const figure = (name, value, format) => ({ name, number: true, order: (node) => -Math.abs(value(node)), show: (node) => format(value(node)) });
  return [
    { name: 'Node', order: (node) => node.name, show: (node) => h('b', {}, node.name) },
    {
      name: 'State', order: (node) => ['unreachable', 'alive', 'left'].indexOf(node.state),
      show: (node) => (node.clone && node.state === 'alive'
        ? badge('warn', `alive; a clone (${visible(node.clone.from)}) was refused`)
        : badge(node.state === 'alive' ? 'good' : node.state === 'left' ? 'idle' : 'bad', node.state)),
    },
    { name: 'Trust', order: (node) => node.trust, show: (node) => (status.authority?.not_heard?.includes(node.name) ? badge('bad', 'old authority') : node.trust) },
    { name: 'Version', order: (node) => node.version, show: (node) => (node.upgrade ? badge('bad', visible(node.upgrade)) : visible(node.version)) },
    { name: 'Labels', order: (node) => tagsOf(node).join(), show: (node) => tagsOf(node).map((tag) => h('span', { class: 'tag' }, visible(tag))) },
    figure('Last contact', silence, (ms) => (ms === Infinity ? 'never' : ago(ms))),
    figure('Backlog', (node) => node.backlog_bytes, size),
    figure('Clock offset', (node) => node.clock_offset_ms, (ms) => (Math.abs(ms) > skewMS ? badge('warn', duration(ms)) : duration(ms))),
    figure('Load', (node) => node.load, percent),
    figure('Tasks', tasks, String),
    figure('Data sent', (node) => node.data_bytes, size),
    figure('Control sent', (node) => node.control_bytes, size),
  ];
}

/** @param {string} filter what the search box starts with @returns {Page} */
export function nodesPage(filter) {
  let sorted = 'State', reversed = false;

  /** @param {Field} field */
  const heading = ({ name, number }) => h('th', { scope: 'col', class: number ? 'number' : '', 'aria-sort': name === sorted && (reversed === Boolean(number) ? 'ascending' : 'descending') },
    h('button', { type: 'button', onclick: () => { [sorted, reversed] = [name, name === sorted && !reversed]; redraw(); } }, name));
  /** @param {Event} event */
  const search = ({ target }) => {
    if (target instanceof HTMLInputElement) filter = target.value;
    redraw();
  };

  return {
    title: 'Nodes',
    draw(status) {
      const fields = fieldsOf(status), { order } = fields.find(({ name }) => name === sorted) ?? fields[0], words = filter.toLowerCase().split(/\s+/);
      const nodes = status.nodes.filter((node) => words.every((word) => [node.name, node.state, node.trust, ...tagsOf(node)].join(' ').toLowerCase().includes(word)));
      nodes.sort((a, b) => (reversed ? -1 : 1) * (Number(order(a) > order(b)) - Number(order(a) < order(b))));
      return h('div', { class: 'stack tall' }, h('div', { class: 'heading' }, h('h1', {}, 'Nodes'), h('span', { class: 'muted' }, `Contact and clocks are as ${status.seen_from} sees them.`)),
        card('Members', [count(nodes.length, 'node'), h('input', { id: 'filter', type: 'search', value: filter, placeholder: 'Name, label or state', 'aria-label': 'Filter the nodes', oninput: search })],
          nodes.length === 0 ? empty('No node matches.')
            : table('Nodes', fields.map(heading), nodes.map((node) => h('tr', { 'data-key': node.name }, fields.map(({ number, show }) => h('td', { class: number ? 'number' : '' }, show(node))))))));
    },
  };
}
