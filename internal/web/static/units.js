// @ts-check
// Figures as people read them. Sizes are in powers of ten, as everywhere in Weir.

/** @param {number} n */
const brief = (n) => String(Number(Math.abs(n) < 1 ? n.toFixed(2) : n.toPrecision(3)));

/** @param {number} n @param {string[]} units */
function scaled(n, units) {
  let unit = 0;
  for (; Math.abs(n) >= 999.5 && unit < units.length - 1; unit++) n /= 1000;
  return brief(n) + units[unit];
}

/** @param {number} n */
export const exact = (n) => n.toLocaleString('en-US');

/** @param {number} n */
export const compact = (n) => scaled(n >= 10 ? Math.round(n) : Math.round(n * 10) / 10, ['', 'k', 'M', 'G', 'T']);

/** @param {number} bytes */
export const size = (bytes) => scaled(Math.round(bytes), [' B', ' kB', ' MB', ' GB', ' TB', ' PB']);

/** @param {number} bytesPerSecond */
export const rate = (bytesPerSecond) => size(bytesPerSecond) + '/s';

/** @param {number} n @param {string} one @param {string} [many] */
export const count = (n, one, many = one + 's') => `${exact(n)} ${n === 1 ? one : many}`;

/** Never rounds to 0% or 100% what is not. @param {number} fraction */
export function percent(fraction) {
  if (fraction > 0 && fraction < 0.01) return '<1%';
  return (fraction > 0.99 && fraction < 1 ? Math.floor(fraction * 1000) / 10 : Math.round(fraction * 100)) + '%';
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.abs(ms) / 1000, sign = ms < 0 ? '−' : '';
  if (seconds < 0.9995) return sign + (seconds < 0.01 ? brief(Math.abs(ms)) : Math.round(Math.abs(ms))) + ' ms';
  if (seconds < 120) return sign + (seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)) + ' s';
  if (seconds < 7200) return sign + Math.round(seconds / 60) + ' min';
  return sign + (seconds < 172800 ? Math.round(seconds / 3600) + ' h' : Math.round(seconds / 86400) + ' days');
}

/** @param {number} ms */
export const ago = (ms) => (ms < 2000 ? 'just now' : duration(Math.round(ms / 1000) * 1000).replace('.0', '') + ' ago');

/** Lists the first few names. @param {string[]} names */
export const some = (names) => new Intl.ListFormat('en-GB').format(names.length > 3 ? [...names.slice(0, 2), `${names.length - 2} more`] : names);

/** @param {string} text @param {number} most */
export function shorten(text, most) {
  return text.length > most ? text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, '') + '…' : text;
}

/** Spells out the characters that would hide or reorder the text around them. @param {string} text */
export function visible(text) {
  return text.replace(/[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => '\\u' + c.charCodeAt(0).toString(16).padStart(4, '0'));
}

/** @template T @param {T[]} items @param {(item: T) => number} value */
export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** Returns the least of 1, 2 or 5 times a power of ten that is at least n. @param {number} n */
export function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 5].find((step) => step * power >= n) ?? 10);
}
