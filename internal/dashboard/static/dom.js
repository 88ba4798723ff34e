// Everything on a page is made here, from nodes and text. Nothing is ever parsed as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show leaves a part, or a table's cell, alone unless it would change, so that a selection or the focus outlasts a refresh.
export function show(parent, ...children) {
  const next = children.flat().filter(Boolean);
  next.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (old.matches("table, tbody, tr") && old.tagName === child.tagName) show(old, [...child.children]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > next.length) parent.lastElementChild.remove();
}

// A column is [heading, class]. The class "wide" hides it in a narrow window.
export function table(columns, rows) {
  const cells = (tag, values) => el("tr", {}, values.map((value, i) => el(tag, { class: columns[i][1] ?? "" }, value)));
  return el("table", {}, el("thead", {}, cells("th", columns.map(([heading]) => heading))), el("tbody", {}, rows.map((row) => cells("td", row))));
}

export const badge = (state) => el("span", { class: `state ${state}` }, state);

export const number = (value) => value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });
