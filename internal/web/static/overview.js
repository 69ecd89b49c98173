// @ts-check
// The first page: whether answers are whole and fresh, where the work runs, and what that saves.

/** @import {Page, Status, Query} from './types.js' */
/** @import {Timeline} from './timeline.js' */
import { admissionChart, admissionLegend } from './chart.js';
import { h } from './dom.js';
import { health, severity, staleMS } from './health.js';
import { CostMap } from './map.js';
import { badge, card, empty, queryLink, savingTile, tile } from './parts.js';
import { ago, compact, count, duration, shorten, some, sum, visible } from './units.js';

/** @param {Timeline} timeline @returns {Page} */
export function overviewPage(timeline) {
  const map = new CostMap(timeline, 520);
  return {
    title: 'Overview',
    draw: (status) => h('div', { class: 'stack' },
      h('div', { class: 'lead' }, verdict(status), tiles(status, timeline)),
      h('div', { class: 'split' },
        card('Cost space', status.queries.slice(0, 6).map((q) => h('a', { class: `chip ${timeline.colour(q.name)}`, href: queryLink(q.name) }, q.name)),
          map.draw(status, status.queries)),
        h('div', { class: 'side' }, queries(status, timeline), events(timeline)))),
  };
}

/** @param {Status} status */
function verdict({ queries: all, nodes }) {
  const ailing = all.filter((q) => ['warn', 'bad'].includes(health(q).tone)).sort((a, b) => severity(b) - severity(a));
  const whole = all.filter((q) => health(q).tone === 'good'), down = nodes.filter((node) => node.state === 'unreachable').map((node) => node.name);
  let tone = 'good', headline = 'Every answer is whole and fresh';
  if (ailing.length > 0) [tone, headline] = [health(ailing[0]).tone, `${ailing[0].name} is ${health(ailing[0]).text}`];
  else if (all.some((q) => q.state === 'starting')) [tone, headline] = ['idle', 'Queries are starting'];
  else if (whole.length === 0) [tone, headline] = ['idle', 'No query is running'];
  const details = [
    ailing.length > 1 && `${some(ailing.slice(1).map((q) => q.name))} ${ailing.length > 2 ? 'need' : 'needs'} a look too.`,
    whole.length > 0 && (ailing.length > 0 ? `${some(whole.map((q) => q.name))} ${whole.length > 1 ? 'are' : 'is'} whole and fresh.` : `${count(whole.length, 'query is', 'queries are')} keeping up with all input.`),
    down.length > 0 && `${some(down)} cannot be reached.`,
  ];
  const [worst] = ailing;
  return h('div', { class: `verdict ${tone}` }, h('h1', {}, headline),
    worst && h('p', {}, h('a', { href: queryLink(worst.name) }, visible(shorten(worst.reasons[0], 200)))),
    h('p', { class: 'muted' }, details.filter(Boolean).join(' ')));
}

/** @param {Status} status @param {Timeline} timeline */
function tiles({ nodes, queries: all }, timeline) {
  const members = nodes.filter((node) => node.state !== 'left'), alive = members.filter((node) => node.state === 'alive').length;
  const latest = all.flatMap((q) => timeline.samples(q.name).slice(-1)), lag = Math.max(0, ...all.map((q) => q.lag_ms));
  return h('dl', { class: 'tiles' },
    tile('Nodes', `${alive} of ${members.length}`, 'can be reached', alive < members.length),
    tile('Rows a second', latest.length > 0 ? compact(sum(latest, (sample) => sample.offered)) : '–', 'over all queries'),
    tile('Worst lag', duration(lag), lag > 0 ? 'in ' + all.find((q) => q.lag_ms === lag)?.name : 'in any query', lag > staleMS),
    savingTile(all, nodes));
}

/** @param {Status} status @param {Timeline} timeline */
function queries(status, timeline) {
  /** @param {Query} q */
  const item = (q) => h('li', { 'data-key': q.name }, h('a', { class: timeline.colour(q.name), href: queryLink(q.name) },
    h('div', { class: 'row' }, h('span', { class: 'chip' }, q.name), badge(health(q).tone, health(q).text)),
    admissionChart('chart-' + q.name, timeline.samples(q.name), true),
    h('div', { class: 'row muted' }, admissionLegend(timeline.samples(q.name)), h('span', {}, 'weight ' + q.weight))));
  // A short list keeps its order. In a long one, trouble must not be out of sight.
  const ordered = status.queries.length > 3 ? status.queries.toSorted((a, b) => severity(b) - severity(a)) : status.queries;
  return card('Queries', status.queries.length > 3 && String(status.queries.length), status.queries.length > 0
    ? h('ul', { class: 'queries' }, ordered.map(item))
    : empty('Declare one with ', h('code', {}, 'weir apply'), ', or try the ', h('a', { href: '#/sql' }, 'SQL console'), '.'));
}

/** @param {Timeline} timeline */
function events(timeline) {
  const all = timeline.events();
  return card('Events', null, all.length === 0 ? empty('Moves, outages and overload show up here.')
    : h('ol', { class: 'events', tabindex: 0, 'aria-label': 'Events, newest first' },
      all.map(({ at, tone, text }) => h('li', { class: tone, 'data-key': at + text }, h('span', {}, text), h('span', { class: 'muted' }, ago(timeline.now - at))))));
}
