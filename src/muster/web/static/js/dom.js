// Describing elements, and changing the page only where it differs from the description. An element
// that stays keeps its focus, selection and scroll. Strings only ever become text nodes.

const drawn = new WeakMap(); // from a node to the description that it last had

class Description {
  constructor(tag, { key, version, ...props }, children) {
    const [name, ...classes] = tag.split(".");
    props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
    Object.assign(this, { name, key, version, props, children });
  }
}

/**
 * `h("a.bar", { href }, "text")`: a tag with its classes, perhaps attributes, and children.
 * A child that is null, undefined or false is left out. An element with a `version` is left as it
 * is for as long as that stays the same.
 */
export function h(tag, ...rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  return new Description(tag, props, rest);
}

export function render(parent, ...children) {
  const spare = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.id, node]));
  const nodes = identified(children).map((child) => {
    const node = spare.get(child.id) ?? create(child);
    spare.delete(child.id);
    update(node, child);
    return node;
  });
  for (const node of spare.values()) node.remove();
  arrange(parent, nodes);
}

/** Children with no key are told apart by their tag and their order. */
function identified(children) {
  const counts = new Map();
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => {
      const described = typeof child === "object" ? child : { name: "#text", text: String(child) };
      const kind = `${described.name} ${described.key ?? ""}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return { ...described, id: `${kind} ${counts.get(kind)}` };
    });
}

function create({ name }) {
  return name === "#text" ? document.createTextNode("") : document.createElement(name);
}

function update(node, child) {
  if (child.version && child.version === drawn.get(node)?.version) return;
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, child);
  if (child.name === "#text") {
    if (node.data !== child.text) rewrite(node, child.text);
    return;
  }
  if (!child.name.includes("-")) render(node, child.children); // a custom element draws itself
  for (const name of Object.keys({ ...before, ...child.props })) {
    set(node, name, child.props[name], before[name]);
  }
}

/** Only the part that differs, so that a selection outlives a ticking time in its sentence. */
function rewrite(node, text) {
  const old = node.data;
  const most = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === text[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

function set(node, name, value, before) {
  if (name === "style") {
    for (const property of Object.keys({ ...before, ...value })) {
      const wanted = value?.[property];
      if (wanted !== before?.[property]) node.style.setProperty(property, wanted ?? "");
    }
  } else if (name === "value" || name === "checked") {
    if (node[name] !== value && value !== before) node[name] = value;
  } else if (name.startsWith("on")) {
    node[name] = value ?? null;
  } else if (value !== before) {
    if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}

/** A node that is moved loses focus and selection, so the others move around the one in use. */
function arrange(parent, nodes) {
  // Asked only when need be, since asking for the selection lays out the page.
  const isInUse = (node) =>
    node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode === parent && isInUse(node))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}
