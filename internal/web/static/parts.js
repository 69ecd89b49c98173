// @ts-check
// Pieces that several pages use.

/** @import {Column, Member, Query, Tone} from './types.js' */
/** @import {Child} from './dom.js' */
import { h } from './dom.js';
import { percent, shorten, size, sum, visible } from './units.js';

/** A browser lays out a megabyte in one cell very slowly. */
const longestValue = 2000;

/** @param {string} name */
export const queryLink = (name) => '#/queries/' + encodeURIComponent(name);

/** @param {string} name */
export const nodeLink = (name) => '#/nodes/' + encodeURIComponent(name);

/** The tone is shown by shape as well as colour. @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h('span', { class: `badge ${tone}` }, text);

/** @param {string} title @param {Child} aside @param {Child[]} body */
export function card(title, aside, ...body) {
  return h('section', { class: 'card', 'data-key': title }, h('header', {}, h('h2', {}, title), h('div', { class: 'aside' }, aside)), ...body);
}

/** @param {string} name @param {string} value @param {string} detail @param {boolean} [alarming] */
export function tile(name, value, detail, alarming) {
  return h('div', { class: 'tile' + (alarming ? ' alarming' : '') }, h('dt', {}, name), h('dd', { class: 'value' }, value), h('dd', { class: 'muted' }, detail));
}

/** Compares what was sent with shipping the input compressed. @param {Query[]} queries @param {Member[]} nodes */
export function savingTile(queries, nodes) {
  const sent = sum(queries, (q) => q.network_bytes), shipped = sum(queries, (q) => q.shipped_bytes);
  if (shipped === 0) return tile('Traffic saved', '–', 'no input is far from its sink');
  return tile('Traffic saved', sent < shipped ? percent(1 - sent / shipped) : 'none', describeSaving(sent, shipped, nodes));
}

/** @param {number} sent @param {number} shipped @param {Member[]} nodes */
export const describeSaving = (sent, shipped, nodes) => `${size(sent)} for ${size(shipped)} of compressed input; control took ${size(sum(nodes, (node) => node.control_bytes))}`;

/** @param {Child[]} children */
export const empty = (...children) => h('p', { class: 'empty' }, ...children);

/** A table that scrolls by itself, by keyboard too. @param {string} name @param {Element[]} headings @param {Element[]} rows */
export function table(name, headings, rows) {
  return h('div', { class: 'scroll', role: 'region', 'aria-label': name, tabindex: 0 },
    h('table', {}, h('thead', {}, h('tr', {}, headings)), h('tbody', {}, rows)));
}

/** @param {Column[]} columns @param {string[][]} rows the JSON text of each value */
export function resultTable(columns, rows) {
  const align = columns.map(({ type }) => (/INT$|DOUBLE/.test(type) ? 'number' : ''));
  return h('div', { class: 'results' }, table('Rows',
    columns.map(({ name, type }, i) => h('th', { scope: 'col', class: align[i] }, visible(name), h('small', {}, type))),
    rows.map((row) => h('tr', {}, row.map((json, i) => (json === 'null'
      ? h('td', { class: `${align[i]} null` }, 'NULL')
      : h('td', { class: align[i] }, visible(shorten(json.startsWith('"') ? JSON.parse(json) : json, longestValue)))))))));
}

/** Lists messages that may quote a user's data. @param {string[]} lines */
export const notes = (lines) => lines.length > 0 && h('ul', { class: 'notes' }, lines.map((line) => h('li', {}, visible(line))));
