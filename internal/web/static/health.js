// @ts-check
// Whether a query's answers are whole and fresh, in a few words.

/** @import {Query, Task, Tone} from './types.js' */
import { duration, percent, some } from './units.js';

/** A query is behind once rows have waited this long. */
export const staleMS = 5000;

/** @param {Task} task */
export const troubled = (task) => !['reading', 'quiet', 'ended'].includes(task.condition ?? 'reading');

/** Counts a task's rows that are in no result. @param {Task} task */
export const dropped = ({ rows }) => (rows ? rows.rejected + rows.errors + rows.late + rows.shed + (rows.lost ?? 1) : 0);

/**
 * Puts a query's health in a few words. The text completes "NAME is", and kind changes only when the cause does.
 * @param {Query} q @returns {{tone: Tone, kind: string, text: string}}
 */
export function health(q) {
  if (q.health === 'ok' && q.state === 'changing') return { tone: 'good', kind: 'changing', text: 'whole, and changing to its new version' };
  if (q.health === 'ok') return q.state === 'finished' ? { tone: 'idle', kind: 'finished', text: 'finished' } : { tone: 'good', kind: 'whole', text: 'whole and fresh' };
  if (q.state === 'starting' && q.health === 'warning' && q.reasons.length === 1) return { tone: 'idle', kind: 'starting', text: 'starting' };
  const [kind, text] = ailment(q);
  return { tone: q.health === 'failing' ? 'bad' : 'warn', kind: q.health + kind, text };
}

/** The query's reasons have the whole story. @param {Query} q @returns {[string, string]} */
function ailment(q) {
  const sick = q.tasks.filter(troubled), cut = sick.filter((task) => task.condition === 'unreachable');
  const blind = sick.filter((task) => task.condition !== 'throttled');
  /** @param {Task[]} tasks */
  const where = (tasks) => some([...new Set(tasks.map((task) => task.node))]);
  if (q.state === 'failed') return ['failed', 'stopped by an error'];
  if (q.state === 'waiting' || (q.state === 'changing' && q.waiting_for.length > 0)) return ['waiting', 'waiting for ' + (some(q.waiting_for) || 'its sink')];
  if (cut.length > 0) return ['cut', 'not hearing from ' + where(cut)];
  if (blind.length > 0) return ['blind', 'unable to read on ' + where(blind)];
  if (q.health === 'failing') return ['', 'delivering no results'];
  if (q.state !== 'finished' && q.admitted < 1 && q.rows.shed > 0) return ['sampling', `sampling ${percent(q.admitted)} of its rows`];
  if (q.lag_ms > staleMS) return ['behind', 'behind by ' + duration(q.lag_ms)];
  return ['', 'in need of a look'];
}

/** @param {Query} q */
export const severity = (q) => ['idle', 'good', 'warn', 'bad'].indexOf(health(q).tone);
