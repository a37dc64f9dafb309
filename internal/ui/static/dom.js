// Views describe elements with h(), and render() changes the page to match.
// Elements are kept wherever possible, so focus, scrolling and selected text
// survive live updates. Strings only ever become text nodes or attribute values.

/**
 * Describes an element. Attributes that are false or undefined are left out, and
 * so are such children. Three kinds are special: `key` identifies the element from
 * one render to the next, `on…` are event handlers, and `--…` are CSS variables.
 */
export function h(tag, attributes, ...children) {
  return { tag, attributes, children: tidy(children) };
}

const tidy = (children) => children.flat(Infinity).filter((child) => child || child === 0);

const descriptions = new WeakMap();

export function render(container, ...children) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  patchChildren(container, tidy(children));
  if (focused && focused !== document.activeElement) {
    (focused.isConnected ? focused : find(container, keyOf(focused)) ?? container).focus({ preventScroll: true });
  }
}

export const keyOf = (element) => descriptions.get(element)?.attributes.key;

/** Returns the button or link in container that has this key. */
export function find(container, key) {
  return key === undefined ? undefined : [...container.querySelectorAll('button, a')].find((control) => keyOf(control) === key);
}

function patchChildren(parent, children) {
  if (children.length === 0 && !parent.firstChild) return;
  const old = new Map();
  // Of two with one key, the second goes by its place. It would otherwise never be removed.
  parent.childNodes.forEach((node, i) => old.set(old.has(keyOf(node) ?? i) ? i : keyOf(node) ?? i, node));
  const nodes = children.map((child, i) => {
    const key = child.attributes?.key ?? i;
    const node = old.get(key);
    if (!node || node.localName !== child.tag) {
      return patch(child.tag ? document.createElement(child.tag) : document.createTextNode(''), child);
    }
    old.delete(key);
    return patch(node, child);
  });
  old.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node, description) {
  if (!description.tag) {
    if (node.data !== String(description)) node.data = description;
    return node;
  }
  const before = descriptions.get(node)?.attributes ?? {};
  const after = description.attributes;
  for (const name in before) if (!(name in after)) set(node, name, undefined);
  for (const name in after) if (before[name] !== after[name]) set(node, name, after[name]);
  descriptions.set(node, description);
  patchChildren(node, description.children);
  return node;
}

function set(element, name, value) {
  if (name === 'key') return;
  if (name.startsWith('on') || name === 'selected') element[name] = value;
  else if (name.startsWith('--')) element.style.setProperty(name, value ?? '');
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** classes({a: true, b: false, c: 1}) is "a c". */
export const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(' ');
