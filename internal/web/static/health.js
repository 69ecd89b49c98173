// @ts-check
// Whether a query's answers are whole and fresh, in a few words.

/** @import {Query, Task, Tone} from './types.js' */
import { count, duration, percent, some } from './units.js';

/** A query is behind once rows have waited this long at a source. */
export const staleMS = 5000;

/** @param {Task} task */
export const troubled = (task) => !['reading', 'quiet', 'ended'].includes(task.condition ?? 'reading');

/**
 * Returns the worst that is true of a query. The text completes "NAME is", and kind changes only when the cause does.
 * @param {Query} q @returns {{tone: Tone, kind: string, text: string}}
 */
export function health(q) {
  const sick = q.tasks.filter(troubled), cut = sick.filter((task) => task.condition === 'unreachable');
  const blind = sick.filter((task) => task.condition !== 'throttled');
  /** @param {Task[]} tasks */
  const where = (tasks) => some([...new Set(tasks.map((task) => task.node))]);
  if (q.state === 'failed') return { tone: 'bad', kind: 'failed', text: 'stopped by an error' };
  if (q.state === 'starting') return { tone: 'idle', kind: 'starting', text: 'starting' };
  if (q.state === 'waiting') return { tone: 'warn', kind: 'waiting', text: 'waiting for ' + (some(q.waiting_for) || 'its sink') };
  if (cut.length > 0) return { tone: 'warn', kind: 'cut', text: 'not hearing from ' + where(cut) };
  if (blind.length > 0) return { tone: 'warn', kind: 'blind', text: 'unable to read on ' + where(blind) };
  if (q.state !== 'finished' && q.admitted < 1 && q.rows.shed > 0) return { tone: 'warn', kind: 'sampling', text: `sampling ${percent(q.admitted)} of its rows` };
  if (q.lag_ms > staleMS) return { tone: 'warn', kind: 'behind', text: 'behind by ' + duration(q.lag_ms) };
  if (q.rows.lost !== 0) return { tone: 'warn', kind: 'lost', text: 'missing ' + (q.rows.lost ? count(q.rows.lost, 'lost row') : 'lost rows') };
  if (q.state === 'finished') return { tone: 'idle', kind: 'finished', text: 'finished' };
  if (sick.length > 0) return { tone: 'warn', kind: 'throttled', text: 'paused on ' + where(sick) };
  if (!q.tasks.some((task) => task.kind === 'source')) return { tone: 'warn', kind: 'empty', text: 'matched by no node' };
  return { tone: 'good', kind: 'whole', text: 'whole and fresh' };
}

/** @param {Query} q */
export const severity = (q) => ['idle', 'good', 'warn', 'bad'].indexOf(health(q).tone);
