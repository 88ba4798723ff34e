import { badge, el, number, show, table } from "./dom.js";

// What needs a look comes first.
const states = ["failed", "pending", "awake", "paused", "asleep"];
const pageSize = 100;
const columns = [["Name"], ["Namespace", "wide"], ["Kind", "wide"], ["State"], ["Instances", "number"], ["Address or target", "wide"]];

function row(o) {
  const link = el("a", { href: `#${new URLSearchParams({ kind: o.kind, namespace: o.namespace, name: o.name })}` }, o.name);
  return [link, o.namespace, o.kind, [badge(o.state), o.reason && el("small", { class: "wide" }, o.reason)], o.instances, o.url ?? o.target];
}

function nothing() {
  return el("section", { class: "empty" },
    el("h2", {}, "Nothing is deployed yet"),
    el("p", {}, "Services and ScaledObjects show here as soon as they exist. Try one:"),
    el("pre", {}, "rouse deploy NAME --image IMAGE\nrouse apply -f service.yaml"));
}

export function list(fragment) {
  let objects = null;
  let most = pageSize;
  const filter = el("input", { type: "search", placeholder: "Filter by namespace, name or state", "aria-label": "Filter", oninput: narrow });
  filter.value = fragment.get("filter") ?? "";
  const counts = el("div", { class: "counts" });
  const rows = el("div", { id: "objects" });

  function narrow() {
    history.replaceState(null, "", `#${new URLSearchParams({ filter: filter.value })}`);
    most = pageSize;
    draw();
  }

  function draw() {
    if (!objects) return;
    if (objects.length === 0) {
      show(counts);
      return show(rows, nothing());
    }
    const words = filter.value.toLowerCase().split(/\s+/);
    const found = objects
      .filter((o) => words.every((word) => `${o.namespace}/${o.name} ${o.kind} ${o.state}`.toLowerCase().includes(word)))
      .sort((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
    show(counts, states.map((state) => {
      const n = found.filter((o) => o.state === state).length;
      return n > 0 && el("span", { class: `state ${state}` }, `${number(n)} ${state}`);
    }));
    const more = () => {
      most += 5 * pageSize;
      draw();
    };
    show(rows,
      found.length === 0 ? el("p", { class: "empty" }, "Nothing matches that filter.") : table(columns, found.slice(0, most).map(row)),
      found.length > most && el("button", { onclick: more }, `Show more of the other ${number(found.length - most)}`));
  }

  return {
    title: "Rouse",
    parts: [el("div", { class: "bar" }, filter, counts), rows],
    async refresh(get) {
      objects = await get("objects");
      draw();
    },
  };
}
