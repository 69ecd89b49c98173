// @ts-check
// A view builds a fresh tree, and patch() makes the page match it. Elements stay in place, and so do focus, scrolling
// and selections. Strings only ever become text nodes.

/**
 * @typedef {Element|string|false|null|undefined} Leaf
 * @typedef {Leaf|Leaf[]|Leaf[][]} Child
 * @typedef {Record<string, string|number|boolean|undefined|((event: never) => void)>} Attributes
 */

const handlers = ['onclick', 'oninput', 'onkeydown', 'onsubmit', 'onfocus', 'onblur', 'onpointerenter', 'onpointermove', 'onpointerleave'];

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) Reflect.set(element, name, value);
    else if (typeof value === 'number') element.setAttribute(name, String(Math.round(value * 100) / 100));
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? '' : String(value));
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

/** Builds an HTML element. @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** Builds an SVG element. @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {Node} node */
function keyOf(node) {
  return node.nodeName + (node instanceof Element ? ' ' + (node.getAttribute('data-key') ?? node.id) : '');
}

/** @param {Node} live @param {Node} fresh */
function patch(live, fresh) {
  if (!(live instanceof Element && fresh instanceof Element)) {
    if (live.nodeValue !== fresh.nodeValue) live.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of live.getAttributeNames()) if (!fresh.hasAttribute(name)) live.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  for (const name of handlers) Reflect.set(live, name, Reflect.get(fresh, name));

  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of live.childNodes) {
    if (!spare.get(keyOf(child))?.push(child)) spare.set(keyOf(child), [child]);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const old = spare.get(keyOf(child))?.shift();
    if (old) patch(old, child);
    return old ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = live.firstChild;
  for (const child of wanted) {
    if (child === next) next = child.nextSibling;
    else live.insertBefore(child, next);
  }
}

/** @type {Map<string, number>} */
const widths = new Map();
let view = () => h('div', { id: 'app' });
let scheduled = false;

/** Sets what the page shows. @param {() => Element} next */
export function mount(next) {
  view = next;
  addEventListener('resize', redraw);
  redraw();
}

/** Draws the page again, before the next frame. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    const focused = document.activeElement;
    widths.clear();
    patch(byId('app'), view());
    // An element that changes places loses the focus.
    if (focused !== document.activeElement && (focused instanceof HTMLElement || focused instanceof SVGElement)) focused.focus({ preventScroll: true });
    if ([...widths].some(([id, width]) => (document.getElementById(id)?.clientWidth ?? width) !== width)) redraw();
  });
}

/** Returns an element's width, or 0 before it exists. The page is drawn again if that proves wrong. @param {string} id */
export function widthOf(id) {
  const width = document.getElementById(id)?.clientWidth ?? 0;
  widths.set(id, width);
  return width;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}
