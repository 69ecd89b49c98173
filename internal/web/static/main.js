// @ts-check
// The frame around the pages: the token, the address, the theme, and asking for the status.

/** @import {Page, Status} from './types.js' */
import { ask, hasToken, keepToken, messageOf, Refusal, repeat } from './api.js';
import { consolePage } from './console.js';
import { byId, h, mount, redraw } from './dom.js';
import { nodesPage } from './nodes.js';
import { overviewPage } from './overview.js';
import { badge, empty } from './parts.js';
import { queryPage } from './query.js';
import { Timeline } from './timeline.js';
import { duration } from './units.js';

const patienceMS = 10_000;
const themes = ['auto', 'light', 'dark'];

const timeline = new Timeline();
/** @type {Status|undefined} */
let status;
/** @type {Page|undefined} There is none until the node has taken the token. */
let page;
let address = '', trouble = '', refused = false, heardAt = 0, signIns = 0;

/** Every status asks every node, so a large overlay is asked less often. */
const pauseMS = () => Math.min(5000, Math.max(1000, 50 * (status?.nodes.length ?? 0)));

async function poll() {
  if (!hasToken() || refused) return;
  const askedAfter = signIns;
  try {
    /** @type {Status} */
    const next = await ask('status', AbortSignal.timeout(patienceMS));
    if (!status || next.as_of !== status.as_of) timeline.add(next);
    [status, trouble, heardAt] = [next, '', performance.now()];
    if (!page) navigate();
  } catch (error) {
    if (askedAfter !== signIns) return; // it was an earlier token that was refused
    trouble = messageOf(error);
    refused = error instanceof Refusal && error.status === 401;
    if (refused) closePage();
  }
  redraw();
}

/** @param {string} token */
function signIn(token) {
  keepToken(token);
  signIns++;
  [refused, trouble] = [false, ''];
  poll();
}

function closePage() {
  page?.close?.();
  page = undefined;
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function navigate() {
  if (location.hash.startsWith('#token=')) {
    signIn(decoded(location.hash.slice('#token='.length)));
    // The token leaves the address bar, and so stays out of bookmarks and screenshots.
    history.replaceState(null, '', '#/');
  }
  if (!status || refused) return;
  const [section, name = ''] = location.hash.split('/').slice(1).map(decoded);
  closePage();
  if (section === 'queries') page = queryPage(timeline, name);
  else if (section === 'nodes') page = nodesPage(name);
  else page = section === 'sql' ? consolePage() : overviewPage(timeline);
  document.title = `${page.title} · Weir on ${status.seen_from}`;
  if (address) byId('page').focus({ preventScroll: true });
  address = location.hash || '#/';
  scrollTo(0, 0);
  redraw();
}

/** It reads the theme afresh, since the button may be pressed again before it is drawn again. */
function nextTheme() {
  setTheme(themes[(themes.indexOf(document.documentElement.dataset.theme ?? 'auto') + 1) % themes.length]);
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem('weir-theme', theme);
  redraw();
}

function bar() {
  const theme = document.documentElement.dataset.theme ?? 'auto';
  const current = ['#/nodes', '#/sql'].find((prefix) => address.startsWith(prefix)) ?? '#/';
  return h('header', { class: 'bar' },
    h('button', { type: 'button', class: 'skip', onclick: () => byId('page').focus() }, 'Skip to the page'),
    h('span', { class: 'brand' }, h('img', { src: 'static/icon.svg', alt: '', width: 24, height: 24 }), 'Weir'),
    h('nav', {}, page && [['#/', 'Overview'], ['#/nodes', 'Nodes'], ['#/sql', 'SQL']].map(([href, name]) => h('a', { href, 'aria-current': href === current && 'page' }, name))),
    page && (trouble ? badge('bad', 'not live') : badge('good', 'live from ' + status?.seen_from)),
    h('button', { id: 'theme', type: 'button', onclick: nextTheme }, 'Theme: ' + theme));
}

function signInForm() {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    signIn(/** @type {HTMLInputElement} */ (byId('token')).value);
  };
  return h('form', { class: 'card sign-in', onsubmit: submit },
    h('h1', {}, 'This node needs its API token'),
    h('p', { class: 'muted' }, 'Run ', h('code', {}, 'weir dashboard'), ' on the node, and open the link that it prints. Or paste the token from ', h('code', {}, 'api.json'), ' in its data folder.'),
    h('div', { class: 'row' }, h('input', { id: 'token', type: 'password', 'aria-label': 'API token', autocomplete: 'off', autofocus: true, required: true }), h('button', { class: 'primary' }, 'Open')),
    refused && h('p', { class: 'failure', role: 'alert' }, 'The node did not accept that token.'));
}

function view() {
  const locked = !hasToken() || refused, stale = page && trouble;
  return h('div', { id: 'app' }, bar(),
    stale && h('p', { class: 'banner', role: 'alert' }, `Not live: ${trouble}. What you see is ${duration(performance.now() - heardAt)} old. Trying again.`),
    h('main', { id: 'page', tabindex: -1, class: stale ? 'stale' : '' },
      locked ? signInForm() : page && status ? h('div', { 'data-key': address }, page.draw(status)) : empty(trouble || 'Asking the node…')));
}

setTheme(localStorage.getItem('weir-theme') ?? 'auto');
mount(view);
addEventListener('hashchange', navigate);
navigate();
repeat(new AbortController().signal, poll, pauseMS);
