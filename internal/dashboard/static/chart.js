import { clock, el, number, svg } from "./dom.js";

// A plot is this square, stretched to fit.
const size = 1000;

// A value is the peak of its step, so the line is drawn in steps too. There is none before the record begins.
function outline(values, first, top) {
  const x = (i) => ((i * size) / values.length).toFixed(1);
  const y = (value) => (size - (Math.max(value, 0) * size) / top).toFixed(1);
  return `M${x(first)} ${size}${values.slice(first).map((value, i) => `V${y(value)}H${x(first + i + 1)}`).join("")}`;
}

function plot({ name, title, values }, first, marks) {
  const peak = Math.max(0, ...values);
  const line = outline(values, first, 1.1 * (peak || 1));
  const summary = `${number(peak)} at most`;
  return el("figure", { class: name },
    el("figcaption", {}, el("b", {}, title), summary),
    svg("svg", { viewBox: `0 0 ${size} ${size}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${summary}` },
      svg("rect", { class: "unknown", width: (first * size) / values.length, height: size }),
      svg("path", { class: "area", d: `${line}V${size}` }),
      svg("path", { class: "line", d: line }),
      marks.map(({ kind, x, time }) => svg("line", { class: kind, x1: x, x2: x, y2: size }, svg("title", {}, `A ${kind} at ${clock(time)}`)))));
}

export function chart(report, minutes) {
  const c = report.chart;
  const [end, span, step] = [Date.parse(c.end), minutes * 60000, c.stepSeconds * 1000];
  const recent = (values) => values.slice(-span / step);
  const first = Math.max(0, Math.floor((Date.parse(c.since) - (end - span)) / step));
  const mark = (kind) => (time) => ({ kind, time, x: size * (1 - (end - Date.parse(time)) / span) });
  const marks = [...c.wakes.map(mark("wake")), ...report.rollouts.map(mark("rollout"))].filter(({ x }) => x >= 0);
  const series = report.kind === "Service"
    ? [
        { name: "requests", title: "Requests a second", values: recent(c.requests).map((n) => n / c.stepSeconds) },
        { name: "queue", title: "Waiting requests", values: recent(c.queue) },
        { name: "instances", title: "Instances", values: recent(c.instances) },
      ]
    : [
        { name: "queue", title: report.triggers?.[0]?.name ?? "Trigger", values: recent(c.queue) },
        { name: "instances", title: "Replicas", values: recent(c.instances) },
      ];
  return [
    ...series.map((one) => plot(one, first, marks)),
    el("div", { class: "axis" },
      el("span", {}, clock(end - span)),
      el("span", {}, el("i", { class: "wake" }), "wake", el("i", { class: "rollout" }), "rollout"),
      el("span", {}, clock(end))),
  ];
}
