// Views are plain data, and only `render` touches the document. It makes text nodes, and never parses markup.

const SVG = new Set(["svg", "path"]);
/** Control characters, and those that hide or reorder text. */
const UNSEEN = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029]/gu;

/** @type {WeakMap<Node, Tag | string>} */
const drawn = new WeakMap();

/**
 * `name` may end in classes, as in `p.hint`. A `key` keeps an element, and what was typed in it, with its data.
 * @param {string} name @param {Attributes} [attributes] @param {View[]} children @returns {Tag}
 */
export function h(name, attributes = {}, ...children) {
  const [tag = "", ...classes] = name.split(".");
  const all = [...classes, attributes.class].filter(Boolean).join(" ");
  return { name: tag, attributes: { ...attributes, class: all || null }, children: flat(children) };
}

/** @param {View} view @returns {(Tag | string)[]} */
function flat(view) {
  return Array.isArray(view) ? view.flatMap(flat) : view ? [view] : [];
}

/** Changes only what differs, so that focus, selection and scrolling stay. @param {Element} parent @param {View} view */
export function render(parent, view) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = Map.groupBy([...parent.childNodes].reverse(), (node) => identity(drawn.get(node) ?? ""));
  const pairs = flat(view).map((item) => ({ item, node: spare.get(identity(item))?.pop() ?? create(item) }));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const { item, node } of pairs) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, item);
  }
}

/** @param {Tag | string} item */
function identity(item) {
  return typeof item === "string" ? "" : `${item.name} ${item.attributes.key ?? item.attributes.class}`;
}

/** @param {Tag | string} item */
function create(item) {
  if (typeof item === "string") return document.createTextNode("");
  const { name } = item;
  return SVG.has(name) ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
}

/** @param {ChildNode} node @param {Tag | string} item */
function update(node, item) {
  const earlier = drawn.get(node);
  if (earlier === item) return;
  drawn.set(node, item);
  if (typeof item === "string") {
    node.textContent = item.replaceAll("\r\n", "\n").replace(UNSEEN, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
  } else if (node instanceof HTMLElement || node instanceof SVGElement) {
    const before = typeof earlier === "object" ? earlier.attributes : {};
    for (const name of Object.keys({ ...before, ...item.attributes })) {
      const value = item.attributes[name];
      if (value === before[name] || name === "key") continue;
      if (name.startsWith("on")) Reflect.set(node, name, value ?? null);
      else if (isField(node) && name === "checked") Reflect.set(node, name, Boolean(value));
      else if (isField(node) && name === "value") setValue(node, String(value ?? ""));
      else if (name === "style") node.style.cssText = String(value ?? "");
      else if (value === false || value === null || value === undefined) node.removeAttribute(name);
      else node.setAttribute(name, value === true ? "" : String(value));
    }
    render(node, item.children);
    if (node instanceof HTMLSelectElement && "value" in item.attributes) setValue(node, String(item.attributes.value));
    if (node instanceof HTMLDialogElement && !node.open) node.showModal();
  }
}

/** @param {Element} node */
function isField(node) {
  return node instanceof HTMLInputElement || node instanceof HTMLTextAreaElement;
}

/** Setting what was just typed would move the caret. @param {{value: string}} field @param {string} text */
function setValue(field, text) {
  if (field.value !== text) field.value = text;
}
