// Building blocks and charts. app.js follows this file, in the same module.

// el makes an element. Children that are strings become text, never markup.
function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const amount = (n) => (n < 10 || n >= 10000 ? compact.format(n).replace("K", "k") : Math.round(n).toLocaleString("en"));
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const clock = (time, timeStyle = "medium") => new Date(time).toLocaleTimeString([], { timeStyle, hourCycle: "h23" });
const between = (from, to) => Math.max((Date.parse(to) - Date.parse(from)) / 1000, 0);

function duration(seconds) {
  if (seconds === 0) return "0s";
  if (seconds < 0.999) return `${Math.ceil(1000 * seconds)}ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)}s`;
  const s = Math.round(seconds);
  if (s < 60) return `${s}s`;
  const [big, small, units] = s < 3600 ? [s / 60, s % 60, "ms"] : [s / 3600, Math.floor(s / 60) % 60, "hm"];
  return Math.floor(big) + units[0] + (small ? ` ${small}${units[1]}` : "");
}

// columns returns a dependency's history with a column for every step, in rates a minute.
function columns(dependency, view) {
  const step = view.step_seconds;
  const start = Math.floor(Date.parse(view.since) / 1000 / step) * step;
  const index = (time) => Math.floor((Date.parse(time) / 1000 - start) / step);
  const points = new Map((dependency.history ?? []).map((p) => [index(p.time), p]));
  // Leave out an unfinished step of a few seconds, whose rate would flicker.
  return Array.from({ length: Math.max(index(view.time) + (step < 60 ? 0 : 1), 1) }, (_, i) => {
    const p = points.get(i);
    const began = start + i * step;
    const lasted = Math.min(Math.max(Date.parse(view.time) / 1000 - began, 2), step);
    const rate = (figure) => (p ? (60 * figure(p)) / lasted : 0);
    return {
      time: began * 1000,
      open: p?.open_seconds ?? 0,
      served: rate((p) => p.attempts - p.errors),
      demand: rate((p) => Math.max(p.demand - p.attempts + p.errors, 0)),
      throttles: rate((p) => p.throttles),
      failures: rate((p) => p.errors - p.throttles),
      fallbacks: rate((p) => p.fallbacks),
    };
  });
}

function plot(kind, description, data, cursor, marks, ...labels) {
  const picture = shape("svg",
    { viewBox: `0 0 ${data.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": description },
    marks, cursor >= 0 && shape("rect", { class: "cursor", x: cursor, width: 1, height: 1 }));
  return el("div", `plot ${kind}`, picture, ...labels);
}

// stacks draws the named figures of each column on top of one another.
function stacks(data, names, top) {
  return data.flatMap((column, x) => {
    let y = 1;
    return names.filter((name) => column[name] > 0).map((name) => {
      const height = Math.min(Math.max(column[name] / top, 0.04), y);
      y -= height;
      return shape("rect", { class: name, x: x + 0.1, width: 0.8, y, height });
    });
  });
}

function label(text, share) {
  const node = el("span", "", text);
  node.style.bottom = `min(${100 * share}% + 1px, 100% - 14px)`;
  return node;
}

function circuitPlot(d, data, cursor) {
  const open = data.map((c, x) => c.open > 0 && shape("rect", { class: "open", x, width: 1.05, height: 1 }));
  return plot("circuit", `${d.trips} trips, open for ${duration(d.open_seconds)}`, data, cursor,
    [shape("rect", { class: "closed", width: data.length, height: 1 }), ...open]);
}

const peak = (data) => Math.max(...data.map((c) => c.served));

function demandPlot(d, data, cursor) {
  // A limit that is far off is left out, or the bars could not be seen.
  const allowance = d.advice?.allowance_per_minute ?? 0;
  const limit = allowance < 4 * peak(data) ? allowance : 0;
  const most = Math.max(peak(data), 1.25 * limit, 1);
  // The end of a long wait is a spike of demand, which must not flatten the rest.
  const top = Math.max(most, Math.min(Math.max(...data.map((c) => c.served + c.demand)), 3 * most));
  const y = 1 - limit / top;
  return plot("calls", `${d.calls} calls`, data, cursor,
    [...stacks(data, ["served", "demand"], top), limit > 0 && shape("line", { x2: data.length, y1: y, y2: y })],
    y > 0.45 && peak(data) > 0 && label(`${amount(top)}/min`, 1),
    limit > 0 && label(`limit ${amount(limit)}/min`, 1 - y));
}

const setbacks = ["failures", "throttles", "fallbacks"];

function errorPlot(d, data, cursor) {
  // A few errors among many calls must look like few.
  const worst = Math.max(...data.map((c) => c.failures + c.throttles + c.fallbacks));
  const top = Math.max(worst, peak(data) / 4);
  return plot("errors", `${d.errors} errors and ${d.fallbacks} fallbacks`, data, cursor,
    stacks(data, setbacks, top), worst > 0 && label(`${amount(top)}/min`, 1));
}

// charts draws the circuit, the demand and the errors on one time axis. pointer is the mouse's position on it, if any.
function charts(d, view, pointer) {
  const data = columns(d, view);
  const cursor = pointer === undefined ? -1 : Math.min(Math.floor(pointer * data.length), data.length - 1);
  const at = data[cursor];
  const style = view.step_seconds < 60 ? "medium" : "short";
  const names = { demand: "held back" };
  const key = ["served", "demand", ...setbacks]
    .filter((name) => data.some((c) => c[name] > 0))
    .map((name) => el("span", name, at && `${amount(at[name])} `, names[name] ?? name));
  return el("div", "charts",
    el("span", "soft", "Circuit"), circuitPlot(d, data, cursor),
    el("span", "soft", "Calls"), demandPlot(d, data, cursor),
    el("span", "soft", "Errors"), errorPlot(d, data, cursor),
    el("div", "axis soft", el("span", "", clock((at ?? data[0]).time, style)), el("div", "key", key), el("span", "", at ? "a minute" : "now")));
}
