// @ts-check
// One query's page.

/** @import {Page, Status, Query, Column, Definition} from './types.js' */
/** @import {Timeline} from './timeline.js' */
import { ask, messageOf, repeat, results } from './api.js';
import { admissionChart, admissionLegend, lagChart } from './chart.js';
import { h, redraw } from './dom.js';
import { taskGraph, taskTable } from './graph.js';
import { dropped, health, staleMS } from './health.js';
import { CostMap } from './map.js';
import { badge, card, empty, nodeLink, notes, resultTable, savingTile, table, tile } from './parts.js';
import { ago, duration, exact, percent, some, visible } from './units.js';

const shownRows = 20, shownSources = 10, refreshMS = 2000;

/** @param {Timeline} timeline @param {string} name @returns {Page} */
export function queryPage(timeline, name) {
  const map = new CostMap(timeline, 380), closing = new AbortController();
  /** @type {{columns: Column[], rows: string[][], sql?: string, refusal?: string}} */
  let latest = { columns: [], rows: [] };
  let paused = false;

  async function refresh() {
    if (paused) return;
    /** @type {typeof latest} */
    const next = { columns: [], rows: [] };
    try {
      for await (const { columns, rows } of results(`queries/${encodeURIComponent(name)}/rows?recent=${shownRows}`, closing.signal)) {
        next.columns = columns ?? next.columns;
        next.rows = next.rows.concat(rows ?? []).slice(-shownRows);
      }
      /** @type {Definition[]} */
      const definitions = await ask('definitions', closing.signal);
      next.sql = definitions.find((d) => d.name === name)?.sql;
    } catch (error) {
      next.refusal = messageOf(error);
    }
    if (!paused) latest = next;
    redraw();
  }
  repeat(closing.signal, refresh, () => refreshMS);

  /** @param {Status} status @param {Query} q */
  function page(status, q) {
    const samples = timeline.samples(name), { tone, text } = health(q);
    const pause = h('button', { type: 'button', onclick: () => { paused = !paused; redraw(); } }, paused ? 'Resume' : 'Pause');
    return h('div', { class: `stack ${timeline.colour(name)}` },
      h('div', { class: 'heading' }, h('h1', { class: 'chip' }, name), badge(tone, text), h('span', { class: 'muted' }, summary(q))),
      q.error ? h('pre', { class: 'failure', role: 'alert' }, visible(q.error))
        : q.reasons.length > 0 && card('Why its health is ' + q.health, null, h('ul', { class: 'reasons' }, q.reasons.map((reason) => h('li', {}, visible(reason))))),
      tiles(q, status),
      byNode(q),
      h('div', { class: 'pair' },
        card('Offered and admitted', admissionLegend(samples), admissionChart('admission-chart', samples)),
        card('Lag', 'how long the oldest rows have waited', lagChart(samples)),
        card('Task graph', null, taskGraph(q, 'graph')),
        card('Cost space', null, map.draw(status, [q]))),
      card('Why each task is where it is', null, taskTable(q)),
      card('Latest rows', ['newest first', pause],
        latest.refusal ? empty(visible(latest.refusal)) : latest.rows.length > 0 ? resultTable(latest.columns, latest.rows.toReversed()) : empty('None yet.')),
      h('div', { class: 'pair' }, card('What became of the rows', null, account(q), notes(q.problems ?? [])),
        h('div', { class: 'stack' }, card('Moves', null, moves(q, timeline.now)), latest.sql && card('SQL', null, h('pre', {}, visible(latest.sql))))));
  }

  return {
    title: name,
    close: () => closing.abort(),
    draw(status) {
      const q = status.queries.find((other) => other.name === name);
      return q ? page(status, q) : empty(`There is no query named ${visible(name)}. `, h('a', { href: '#/' }, 'See those that there are.'));
    },
  };
}

/** @param {Query} q */
function summary(q) {
  const clock = (/** @type {string} */ time) => time.slice(0, 19).replace('T', ' ');
  const complete = q.watermark && `complete ${q.since ? `from ${clock(q.since)} ` : ''}up to ${clock(q.watermark)} UTC`;
  return [`weight ${q.weight}`, `results on ${q.home === '{node}' ? 'each node' : q.home}`, complete].filter(Boolean).join(' · ');
}

/** @param {Query} q @param {Status} status */
function tiles(q, status) {
  const sources = q.tasks.filter((task) => task.kind === 'source').length;
  return h('dl', { class: 'tiles' },
    tile('Lag', duration(q.lag_ms), `${exact(q.rows.queued)} rows queued`, q.lag_ms > staleMS),
    tile('Coverage', percent(q.coverage), q.waiting_for.length > 0 ? 'waiting for ' + some(q.waiting_for) : `${Math.round(q.coverage * sources)} of ${sources} sources count`, q.coverage < 1),
    tile('Admitted', percent(q.admitted), q.bottleneck ? 'limited by ' + q.bottleneck : `${exact(q.rows.shed)} rows shed`, q.admitted < 1),
    tile('Rejected', exact(q.rows.rejected), `of ${exact(q.rows.read)} rows read`, q.rows.rejected > 0),
    savingTile([q], status.nodes));
}

/** Leads with the sources that drop the most rows. @param {Query} q */
function byNode(q) {
  const sources = q.tasks.filter((task) => task.kind === 'source').toSorted((a, b) => dropped(b) - dropped(a));
  const kinds = /** @type {const} */ (['read', 'rejected', 'errors', 'late', 'shed', 'queued', 'lost']);
  const headings = [h('th', { scope: 'col' }, 'Node'),
    ...kinds.map((kind) => h('th', { scope: 'col', class: 'number' }, kind[0].toUpperCase() + kind.slice(1))), h('th', { scope: 'col' }, 'Latest bad rows')];
  const shown = sources.filter((task, i) => i < shownSources || dropped(task) > 0);
  return sources.length > 0 && card('Rows by node', shown.length < sources.length && `${sources.length - shown.length} more have dropped none`,
    table('Rows by node', headings, shown.map(({ id, node, rows, problems = [] }) => h('tr', { 'data-key': id, class: 'by-node' },
      h('th', { scope: 'row' }, h('a', { href: nodeLink(node) }, node)),
      kinds.map((kind) => h('td', { class: 'number' }, known(rows?.[kind]))),
      h('td', { class: 'prose' }, notes(problems.toReversed()))))));
}

/** @param {number|null} [rowCount] */
const known = (rowCount) => (typeof rowCount === 'number' ? exact(rowCount) : 'unknown');

/** @param {Query} q */
function account({ rows }) {
  /** @type {[string, number|null, string][]} */
  const lines = [
    ['Read', rows.read, 'from the sources'],
    ['Rejected', rows.rejected, 'malformed, or not of the declared type'],
    ['Errors', rows.errors, 'an expression failed'],
    ['Late', rows.late, 'their window had closed'],
    ['Shed', rows.shed, 'left out by sampling'],
    ['Queued', rows.queued, 'waiting to be sent or written'],
    ['Lost', rows.lost, 'gone before they could be read'],
    ['Repeated', rows.repeated, 'perhaps written twice'],
    ['Emitted', rows.emitted, "results that the sink's target has taken"],
  ];
  return h('table', { class: 'account' }, h('tbody', {}, lines.map(([name, rowCount, meaning]) => h('tr', {},
    h('th', { scope: 'row' }, name), h('td', { class: 'number' }, known(rowCount)), h('td', { class: 'prose muted' }, meaning)))));
}

/** @param {Query} q @param {number} now */
function moves(q, now) {
  if (q.moves.length === 0) return empty('No task has moved.');
  return table('Moves', ['When', 'Task', 'From', 'To', 'Why'].map((name) => h('th', { scope: 'col' }, name)), q.moves.toReversed().map((move) => h('tr', {},
    [ago(now - Date.parse(move.at)), move.task, move.from, move.to].map((text) => h('td', {}, text)), h('td', { class: 'prose' }, move.reason))));
}
