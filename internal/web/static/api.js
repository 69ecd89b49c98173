// @ts-check
// Calls to the node's API. Paths are relative, so the dashboard also works under a proxy's prefix.

/** @import {Result} from './types.js' */

/** Refusal is an answer other than success. Line and column locate a fault in a script. */
export class Refusal extends Error {
  /** @param {number} status @param {{error?: string, line?: number, column?: number}} body */
  constructor(status, body) {
    super(body.error ?? `the node answered with status ${status}`);
    this.status = status;
    this.line = body.line;
    this.column = body.column;
  }
}

/** The token lasts as long as the tab. @param {string} token */
export function keepToken(token) {
  // Anything else cannot go in a header, and would look like a node that is down.
  sessionStorage.setItem('weir-token', token.trim().replace(/[^\x20-\x7e]/g, '?'));
}

export function hasToken() {
  return Boolean(sessionStorage.getItem('weir-token'));
}

/** @param {string} path @param {AbortSignal} signal @param {string} [sql] @param {object} [options] */
async function open(path, signal, sql, options) {
  const response = await fetch('api/v1/' + path, {
    method: sql === undefined ? 'GET' : 'POST',
    headers: { Authorization: 'Bearer ' + sessionStorage.getItem('weir-token'), 'Content-Type': 'application/json' },
    body: sql === undefined ? undefined : JSON.stringify({ sql, ...options }),
    signal,
  });
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response;
}

/** @template T @param {string} path @param {AbortSignal} signal @param {string} [sql] @returns {Promise<T>} */
export async function ask(path, signal, sql) {
  return (await open(path, signal, sql)).json();
}

/**
 * Yields each line of a stream of results, and throws if the stream ends with an error or is cut short.
 * @param {string} path @param {AbortSignal} signal @param {string} [sql] @param {object} [options] @returns {AsyncGenerator<Result>}
 */
export async function* results(path, signal, sql, options) {
  const reader = (await open(path, signal, sql, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const chunk = await reader?.read();
    if (!chunk?.value) throw new Error('the node stopped answering');
    const lines = chunk.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    for (const line of lines) {
      /** @type {Result} */
      const result = line.startsWith('{"rows":') ? { rows: splitRows(line) } : JSON.parse(line);
      if (result.error) throw new Error(result.error);
      yield result;
      if (result.done) return;
    }
  }
}

/**
 * Cuts {"rows":[{…},…]} into the text of each value. JSON.parse would round integers beyond 2^53.
 * @param {string} line
 */
function splitRows(line) {
  const insideRow = 3;
  /** @type {string[][]} */
  const rows = [];
  let depth = 0, start = 0, quoted = false;
  for (let i = 0; i < line.length; i++) {
    const c = line[i];
    if (quoted && c === '\\') i++;
    else if (c === '"') quoted = !quoted;
    else if (quoted) continue;
    else if (c === '{' || c === '[') {
      if (++depth === insideRow) rows.push([]);
    } else if (c === ':' && depth === insideRow) start = i + 1;
    else if (c === ',' || c === '}' || c === ']') {
      if (depth === insideRow) rows.at(-1)?.push(line.slice(start, i));
      if (c !== ',') depth--;
    }
  }
  return rows;
}

/** @param {unknown} error */
export function messageOf(error) {
  // This is how fetch reports a failed connection.
  if (error instanceof TypeError) return 'the node does not answer';
  return error instanceof Error ? error.message : String(error);
}

/**
 * Calls work again and again until the signal, but not while the tab is hidden.
 * @param {AbortSignal} signal @param {() => Promise<void>} work @param {() => number} pause in milliseconds
 */
export async function repeat(signal, work, pause) {
  while (!signal.aborted) {
    if (!document.hidden) await work();
    await new Promise((wake) => setTimeout(wake, pause()));
  }
}
