// @ts-check
// The SQL console. A query lasts until it ends, is stopped, or the page is left.

/** @import {Page, Status, Column, Definition} from './types.js' */
import { ask, messageOf, Refusal, results } from './api.js';
import { byId, h, redraw } from './dom.js';
import { taskGraph, taskTable } from './graph.js';
import { card, describeSaving, empty, notes, resultTable } from './parts.js';
import { count, exact, visible } from './units.js';

/**
 * @typedef {object} Run
 * @property {AbortController} stop
 * @property {'running'|'explaining'|'done'|'stopped'|'failed'} state
 * @property {string} sql
 * @property {Column[]} columns
 * @property {string[][]} rows
 * @property {number} total
 * @property {string[]} notes
 * @property {Status} [trial]
 * @property {unknown} [error]
 */

/** So many rows are kept from the start of a result, where a sorted one has its best, and as many of the latest. */
const keptRows = 200, keptNotes = 50;

/** @returns {Page} */
export function consolePage() {
  let sql = sessionStorage.getItem('weir-sql') ?? '';
  /** @type {Run|undefined} */
  let run;
  /** @type {Definition[]|string} The declared sources, or why they are not known. */
  let sources = [];
  const options = { since: '', until: '', wait: '', partial: false };
  const closing = new AbortController(), editor = () => /** @type {HTMLTextAreaElement} */ (byId('sql'));
  const busy = () => run?.state === 'running' || run?.state === 'explaining';

  ask('definitions', closing.signal)
    .then((/** @type {Definition[]} */ all) => sources = all.filter((d) => d.kind === 'source'), (error) => sources = messageOf(error))
    .then(redraw);

  function edited() {
    sessionStorage.setItem('weir-sql', sql = editor().value);
    redraw();
  }

  /** @param {'running'|'explaining'} state */
  async function start(state) {
    run?.stop.abort();
    /** @type {Run} */
    const mine = run = { stop: new AbortController(), state, sql, columns: [], rows: [], total: 0, notes: [] };
    redraw();
    try {
      await (state === 'running' ? follow(mine, options) : explain(mine));
      mine.state = 'done';
    } catch (error) {
      [mine.state, mine.error] = mine.stop.signal.aborted ? ['stopped', undefined] : ['failed', error];
      const fault = run === mine && faultIn(sql, mine);
      if (fault) {
        editor().focus();
        editor().setSelectionRange(fault.start, fault.start);
      }
    }
    redraw();
  }

  /** @param {KeyboardEvent} event */
  function shortcut(event) {
    if (event.key === 'Escape') run?.stop.abort();
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    start(event.shiftKey ? 'explaining' : 'running');
  }

  /** @param {Definition} source */
  function sourceItem({ name, where, detail }) {
    const use = () => {
      const quoted = /^[a-z_][a-z0-9_]*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
      editor().focus();
      editor().setRangeText(sql.trim() ? quoted : `SELECT _node, * FROM ${quoted} LIMIT 20`, editor().selectionStart, editor().selectionEnd, 'end');
      edited();
    };
    return h('li', {}, h('button', { type: 'button', onclick: use }, h('b', {}, visible(name)), h('span', { class: 'muted' }, visible(`${detail} on ${where}`))));
  }

  /** @param {'since'|'until'|'wait'} id @param {string} label @param {string} placeholder */
  function field(id, label, placeholder) {
    const oninput = () => options[id] = /** @type {HTMLInputElement} */ (byId(id)).value.trim();
    return h('label', {}, label, h('input', { id, placeholder, autocomplete: 'off', spellcheck: 'false', oninput }));
  }

  function draw() {
    const fault = run && faultIn(sql, run);
    // The textarea lies over a copy of its text, which sets its height and carries the mark.
    const copy = fault ? [sql.slice(0, fault.start), h('mark', {}, sql.slice(fault.start, fault.end) || ' '), sql.slice(fault.end)] : [sql];
    const buttons = [
      h('button', { id: 'run', type: 'button', class: 'primary', onclick: () => start('running') }, 'Run', h('kbd', {}, 'Ctrl ↵')),
      h('button', { id: 'explain', type: 'button', onclick: () => start('explaining') }, 'Explain'),
      h('button', { id: 'stop', type: 'button', disabled: !busy(), onclick: () => run?.stop.abort() }, 'Stop', h('kbd', {}, 'Esc')),
    ];
    return h('div', { class: 'stack tall', onkeydown: shortcut },
      h('div', { class: 'heading' }, h('h1', {}, 'SQL console'), h('span', { class: 'muted' }, 'One SELECT, after any CREATE SOURCE. It runs on the overlay, and leaves nothing behind.')),
      h('div', { class: 'split' },
        card('Query', buttons,
          h('div', { class: 'editor' }, h('pre', { 'aria-hidden': 'true' }, copy, '\n'), h('textarea', {
            id: 'sql', 'aria-label': 'SQL', spellcheck: 'false', autocapitalize: 'off', oninput: edited, placeholder: 'SELECT … FROM …',
            'aria-invalid': String(Boolean(fault)), 'aria-describedby': 'fault',
          }, sql)),
          h('div', { class: 'options' }, field('since', 'Since', '2h, or a time'), field('until', 'Until', 'now'), field('wait', 'Wait', '10s'),
            h('label', {}, h('input', { id: 'partial', type: 'checkbox', oninput: () => options.partial = !options.partial }), 'Answer without missing nodes')),
          h('div', { id: 'fault', role: 'alert' }, run?.state === 'failed' && h('pre', { class: 'failure' }, describe(run.error)))),
        card('Sources', null, typeof sources === 'string' ? empty(sources) : sources.length === 0 ? empty('None has been applied.') : h('ul', { class: 'sources' }, sources.map(sourceItem)))),
      run && outcome(run));
  }

  return { title: 'SQL console', draw, close() { closing.abort(); run?.stop.abort(); } };
}

/** @param {Run} run @param {object} options */
async function follow(run, options) {
  for await (const { columns, rows = [], note, counters } of results('query', run.stop.signal, run.sql, options)) {
    run.columns = columns ?? run.columns;
    run.total += rows.length;
    run.rows = run.rows.concat(rows);
    run.rows.splice(keptRows, run.rows.length - 2 * keptRows);
    if (note && run.notes.length < keptNotes) run.notes.push(note);
    for (const kind of /** @type {const} */ (['rejected', 'errors', 'late', 'shed'])) {
      if (counters?.[kind]) run.notes.push(`${kind}: ${exact(counters[kind])} of ${count(counters.read, 'row')} read`);
    }
    redraw();
  }
}

/** @param {Run} run */
async function explain(run) {
  run.trial = await ask('explain', run.stop.signal, run.sql);
}

/** @param {Run} run */
function outcome({ state, columns, rows, total, notes: lines, trial }) {
  if (state === 'explaining') return card('Plan', null, empty('Trying it for a few seconds…'));
  if (trial) {
    return trial.queries.map((q, i) => card(i ? 'Plan of ' + q.name : 'Plan', 'the trial sent ' + describeSaving(q.network_bytes, q.shipped_bytes, trial.nodes),
      taskGraph(q, 'graph-' + i), taskTable(q)));
  }
  const progress = `${state}, ${count(total, 'row')}` + (total > rows.length ? `, of which the first ${keptRows} and the last ${keptRows} are shown` : '');
  if (columns.length === 0) return lines.length > 0 && card('Results', null, notes(lines));
  return card('Results', h('span', { id: 'progress' }, progress), notes(lines), resultTable(columns, rows));
}

/** Finds the word that a refusal points at, unless the text has changed since. @param {string} sql @param {Run} run */
function faultIn(sql, { error, sql: sent }) {
  if (!(error instanceof Refusal) || !error.line || !error.column || sql !== sent) return undefined;
  const lines = sql.split('\n'), before = lines.slice(0, error.line - 1).map((line) => line + '\n').join('');
  // Columns count characters, where strings here count UTF-16 units.
  const start = before.length + [...(lines[error.line - 1] ?? '')].slice(0, error.column - 1).join('').length;
  return { start, end: start + (/^([\p{L}\p{N}_]+|'[^'\n]*'?|"[^"\n]*"?|.)/u.exec(sql.slice(start))?.[0].length ?? 0) };
}

/** The mark in the editor takes the place of the message's excerpt. @param {unknown} error */
function describe(error) {
  const message = visible(messageOf(error));
  if (!(error instanceof Refusal) || !error.line) return message;
  return `Line ${error.line}, column ${error.column}: ` + message.split('\n')[0].replace(/^.*?:\d+:\d+: /, '');
}
