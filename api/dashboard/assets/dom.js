// Building and updating elements. Strings only ever become text.

/**
 * @template {Element} E
 * @param {E} element @param {Attributes | null | undefined} attributes @param {Content[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @param {Content} content @returns {Node[]} */
export function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (content == null || content === false || content === "") return [];
  return [content instanceof Node ? content : new Text(String(content))];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes | null} [attributes] @param {Content[]} children
 */
export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes | null} attributes @param {Content[]} children */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * part returns an element that index.html has.
 * @param {string} id
 */
export const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * show changes only what differs, so that a refresh keeps the focus, the scrolling and selected text.
 * @param {Element} parent @param {Content[]} children
 */
export function show(parent, ...children) {
  const wanted = nodes(children);
  const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
  const keys = new Set(wanted.map(keyOf));
  for (const [key, child] of keyed) {
    if (!keys.has(key)) child.remove();
  }
  wanted.forEach((next, i) => {
    const here = parent.childNodes[i] ?? null;
    const old = keyOf(next) ? keyed.get(keyOf(next)) : !keyOf(here) && here;
    if (!old || old.nodeName !== next.nodeName) {
      parent.insertBefore(next, here);
      return;
    }
    if (old !== here) parent.insertBefore(old, here);
    patch(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Node | null} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @param {Node} old @param {Node} next */
function patch(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old instanceof HTMLElement && next instanceof HTMLElement) old.onclick = next.onclick;
  show(old, [...next.childNodes]);
}
