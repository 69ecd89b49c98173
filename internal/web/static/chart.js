// @ts-check
// Charts of a query's recent past.

/** @import {Sample} from './timeline.js' */
import { h, svg, widthOf } from './dom.js';
import { memoryMS } from './timeline.js';
import { compact, duration, roundUp } from './units.js';

/**
 * @typedef {object} Plot
 * @property {string} id
 * @property {string} label What it says, for those who cannot see it.
 * @property {Sample[]} samples
 * @property {{style: 'filled'|'outline', value: (sample: Sample) => number}[]} series
 * @property {(value: number) => string} format
 * @property {number} least The lowest that the top of the scale may be.
 * @property {boolean} [small] A small one has no axes.
 */

/** Samples further apart than this are not joined: nobody was looking in between. */
const gapMS = 20_000;

/** @param {Plot} plot */
function chart({ id, label, samples, series, format, least, small }) {
  const width = widthOf(id), height = small ? 44 : 150;
  const [left, top, bottom] = small ? [0, 2, height - 1] : [56, 8, height - 22];
  const end = samples.at(-1)?.at ?? 0, seen = end - (samples[0]?.at ?? 0);
  const span = Math.min(memoryMS, Math.max(1, Math.ceil(seen / 60_000)) * 60_000);
  const peak = Math.max(least, ...series.flatMap(({ value }) => samples.map(value)));
  const ceiling = small ? peak * 1.1 : 4 * roundUp(peak / 4);
  /** @param {number} at */
  const x = (at) => width - (width - left) * (end - at) / span;
  /** @param {number} value */
  const y = (value) => bottom - (bottom - top) * value / ceiling;

  /** @type {Sample[][]} */
  const runs = [];
  samples.forEach((sample, i) => (i > 0 && sample.at - samples[i - 1].at < gapMS ? runs.at(-1)?.push(sample) : runs.push([sample])));
  const lines = series.flatMap(({ style, value }) => runs.flatMap((run) => {
    const line = 'M' + run.map((sample) => `${x(sample.at).toFixed(1)},${y(value(sample)).toFixed(1)}`).join('L');
    return [svg('path', { class: `area ${style}`, d: `${line}V${bottom}H${x(run[0].at).toFixed(1)}Z` }), svg('path', { class: `line ${style}`, d: line })];
  }));
  const grid = (small ? [0] : [0, 1, 2, 3, 4]).map((step) => svg('line', { class: 'grid', x1: left, x2: width, y1: y(ceiling * step / 4), y2: y(ceiling * step / 4) }));
  const axes = !small && [
    ...[0, ceiling / 2, ceiling].map((value) => svg('text', { x: left - 8, y: y(value) + 4, 'text-anchor': 'end' }, format(value))),
    ...['end', 'middle', 'start'].map((anchor, i) => svg('text', { x: x(end - span * i / 2), y: height - 4, 'text-anchor': anchor }, i ? duration(span * i / 2) + ' ago' : 'now')),
  ];
  return h('div', { id, class: 'chart' }, svg('svg', { width, height, role: 'img', 'aria-label': label }, width > 0 && [grid, lines, axes || []].flat()));
}

/** @param {string} id @param {Sample[]} samples @param {boolean} [small] */
export function admissionChart(id, samples, small) {
  const last = samples.at(-1);
  return chart({
    id, samples, small, format: compact, least: 4,
    label: last ? `${compact(last.offered)} rows a second offered, ${compact(last.admitted)} admitted` : 'No rates yet',
    series: [{ style: 'outline', value: (sample) => sample.offered }, { style: 'filled', value: (sample) => sample.admitted }],
  });
}

/** @param {Sample[]} samples */
export function admissionLegend(samples) {
  const last = samples.at(-1);
  return h('span', { class: 'legend' },
    h('span', { class: 'key outline' }, h('b', {}, last ? compact(last.offered) : '–'), ' offered'),
    h('span', { class: 'key filled' }, h('b', {}, last ? compact(last.admitted) : '–'), ' admitted'), 'rows/s');
}

/** @param {Sample[]} samples */
export function lagChart(samples) {
  return chart({
    id: 'lag-chart', samples, format: duration, least: 400, label: 'The lag is ' + duration(samples.at(-1)?.lag ?? 0),
    series: [{ style: 'filled', value: (sample) => sample.lag }],
  });
}
