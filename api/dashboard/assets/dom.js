// Building and updating elements. Strings only ever become text.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

const nodes = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

export const h = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show changes only what differs, so that a refresh keeps the focus, the scrolling and selected text.
export function show(parent, ...children) {
  const wanted = nodes(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keyed = new Map([...parent.children].filter(keyOf).map((child) => [keyOf(child), child]));
  const keys = new Set(wanted.map(keyOf));
  for (const [key, child] of keyed) if (!keys.has(key)) child.remove();
  wanted.forEach((next, i) => {
    const here = parent.childNodes[i];
    const old = keyOf(next) ? keyed.get(keyOf(next)) : !keyOf(here) && here;
    if (!old || old.nodeName !== next.nodeName) return parent.insertBefore(next, here ?? null);
    if (old !== here) parent.insertBefore(old, here ?? null);
    patch(old, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const keyOf = (node) => node?.dataset?.key;

function patch(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = next.onclick;
  show(old, [...next.childNodes]);
}
