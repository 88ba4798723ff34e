import { chart } from "./chart.js";
import { badge, clock, el, number, show, table } from "./dom.js";

const ranges = { 5: "5 minutes", 15: "15 minutes", 60: "1 hour" };
const mostRevisions = 10;

const card = (title, ...parts) => el("section", {}, el("h2", {}, title), ...parts);

// The lines after a sentence's first are the program's own.
function sentence(text) {
  const [first, ...log] = text.split("\n");
  return [el("p", {}, first), log.length > 0 && el("pre", {}, log.join("\n"))];
}

function figures(report) {
  const figure = (value, label) => el("div", {}, el("b", {}, value), label);
  return el("div", { class: "figures" },
    figure(report.instances, report.kind === "Service" ? "instances ready" : "replicas asked for"),
    report.coldStart && figure(`${number(report.coldStart.seconds * 1000)} ms`, "last cold start"),
    figure((report.chart.sleptSeconds / 3600).toFixed(2), `instance-hours saved by sleeping since ${new Date(report.chart.since).toLocaleString()}`));
}

function revisions(all) {
  const shown = all.filter((r, i) => i < mostRevisions || r.percent > 0 || r.tags);
  const share = (r) => [el("progress", { max: 100, value: r.percent }), `${r.percent}%`, (r.tags ?? []).map((tag) => el("small", {}, tag))].flat();
  return card("Revisions and traffic",
    table([["Name"], ["Traffic"], ["State"], ["Instances", "number wide"], ["Made", "wide"]],
      shown.map((r) => [r.name, share(r), [badge(r.state), r.reason && el("small", { class: "wide" }, r.reason)], r.instances, new Date(r.created).toLocaleString()])),
    shown.length < all.length && el("p", {}, `rouse get revisions lists ${all.length - shown.length} more.`));
}

function log({ name, text, error }) {
  const lines = text.replace(/^\d{4}-\S+/gm, clock);
  // Its one child is laid out from the bottom, so that it opens at the newest line.
  return el("div", {}, el("h3", {}, name), el("pre", { class: "log", tabindex: 0 }, el("span", {}, error ?? (lines || "It has written nothing."))));
}

export function detail(fragment) {
  const [kind, namespace, name] = ["kind", "namespace", "name"].map((key) => fragment.get(key));
  const path = `objects/${[kind, namespace, name].map(encodeURIComponent).join("/")}`;
  let report = null;
  const range = el("select", { "aria-label": "Range", onchange: () => draw() }, Object.entries(ranges).map(([value, text]) => el("option", { value }, text)));
  const [head, plots, why, tables, logs] = ["head", "chart", "why", "tables", "logs"].map((id) => el("div", { id }));
  const body = el("div", { hidden: "" }, el("div", { class: "columns" }, why, el("div", {}, card("Over time", range, plots), tables)), card("Logs", logs));

  function draw() {
    body.hidden = false;
    show(head,
      el("h1", {}, name, badge(report.state)),
      el("p", { class: "quiet" }, `${kind} in ${namespace} · ${report.url ?? report.target ?? "no address yet"}`),
      figures(report));
    show(plots, chart(report, Number(range.value)));
    show(why, el("section", {}, el("p", { class: "headline" }, report.headline)),
      (report.sections ?? []).map((s) => el("section", { class: s.title === "Failure" ? "failure" : "" }, el("h2", {}, s.title), s.sentences.flatMap(sentence))));
    show(tables,
      report.revisions && revisions(report.revisions),
      report.settings && card("Settings", table([["Name"], ["Value"], ["From"]], report.settings.map((s) => [s.name, s.value, s.source]))));
  }

  return {
    title: `${name} · Rouse`,
    parts: [head, body],
    async refresh(get) {
      report = await get(path);
      draw();
      const all = await get(`${path}/logs`).catch((error) => error.message);
      if (typeof all === "string") show(logs, el("p", {}, all));
      else if (all.length === 0) show(logs, el("p", {}, "There are none now. A cluster keeps no logs of Pods that have ended."));
      // One that somebody has scrolled back in is left as it is.
      else if ([...logs.querySelectorAll(".log")].every((one) => one.scrollTop > -1)) show(logs, all.map(log));
    },
  };
}
