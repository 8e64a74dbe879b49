
// The page: it asks for the figures again and again, and redraws what has changed.

const $ = (selector) => document.querySelector(selector);
const pageOf = 12;
const asked = { span: "", filter: "", show: pageOf };
let view; // the last figures to arrive
let pointer = {}; // which dependency's charts the mouse is on, and how far along

// named shows a caller's text on one line, isolated so that right-to-left text cannot reorder what is around it.
function named(tag, name) {
  const node = el(tag, "name", el("bdi", "", name.replace(/[\p{Cc}\p{Cf}]/gu, "\ufffd")));
  node.title = name;
  return node;
}

const figure = (name, value, tone) => el("div", "", el("dt", "", name), el("dd", tone, value));
const counted = (name, n, tone) => figure(name, amount(n), n > 0 && tone);
const nothing = (text) => [el("p", "soft", text)];
const ago = (time) => duration(Math.round(between(time, view.time)));

function limit(l) {
  const level = el("div", l.used >= 0.9 ? "throttles" : "served");
  level.style.width = `${100 * l.used}%`;
  return el("div", "limit",
    el("div", "row", el("span", "", l.text, el("span", "soft", ` ${l.source}`)), el("span", "", percent(l.used))),
    el("div", "meter", level));
}

function standing(d) {
  if (!d.reason) return d.in_flight + d.waiting > 0 && `${d.in_flight} in flight, ${d.waiting} waiting`;
  const [what, at] = d.reset_at ? ["due back", d.reset_at] : ["next try", d.retry_at];
  const wait = at && Math.ceil(between(view.time, at));
  return `waiting for ${d.reason}${wait ? `; ${what} in ${duration(wait)}` : ""}`;
}

function dependency(d) {
  const idle = !d.history && d.in_flight + d.waiting === 0;
  const card = el("article", "card",
    el("div", "title", named("h2", d.name), el("span", `pill ${d.circuit}`, d.circuit),
      el("span", "soft", standing(d) || (idle && d.last_used && `last used ${ago(d.last_used)} ago`))));
  card.dataset.name = d.name;
  if (idle) return card;
  if (d.advice) card.append(el("p", `advice ${d.advice.crowded ? "busy" : ""}`, d.advice.text));
  const tiers = Object.entries(d.fallback_tiers ?? {}).sort((a, b) => b[1] - a[1]);
  card.append(el("div", "body",
    charts(d, view, pointer.name === d.name ? pointer.along : undefined),
    el("div", "",
      el("dl", "figures",
        counted("Calls", d.calls), counted("Failed", d.failed_calls, "down"), counted("Retries", d.retries),
        figure("Latency", d.latency.count ? duration(d.latency.sum_seconds / d.latency.count) : "–"),
        counted("Tokens", d.input_tokens + d.output_tokens), counted("Trips", d.trips, "down")),
      d.limits.map(limit),
      tiers.map(([tier, n]) => el("div", "limit row", named("span", `↳ ${tier}`), el("span", "", amount(n)))))));
  return card;
}

function waiter(w) {
  return el("div", "",
    el("div", "row", named("span", w.agent), el("span", "", w.calls > 1 && `${w.calls} calls, `, ago(w.since))),
    el("div", "soft", named("div", `${w.dependency}: ${w.reason}`)));
}

// events lists the newest first, with consecutive events of the same text merged.
function events(all) {
  const runs = [];
  for (const e of all.toReversed()) if (runs.at(-1)?.text !== e.text) runs.push(e);
  return runs.map((e) => el("div", "event",
    el("div", "row", el("b", e.kind, e.kind.replace("_", " ")), el("time", "soft", clock(e.time))),
    el("div", "soft", e.text)));
}

function agents(all) {
  const rows = all.map((a) => el("tr", "", named("td", a.name),
    [amount(a.calls), amount(a.input_tokens + a.output_tokens), duration(a.waited_seconds)].map((text) => el("td", "", text))));
  const heading = el("tr", "", ["Name", "Calls", "Tokens", "Waited"].map((text) => el("th", "", text)));
  const rest = view.all_agents - all.length;
  return [el("table", "", el("thead", "", heading), el("tbody", "", rows)), ...(rest > 0 ? nothing(`and ${rest} more`) : [])];
}

// fill updates the children of an element, and replaces only those that have changed.
function fill(selector, nodes, otherwise) {
  const parent = $(selector);
  if (nodes.length === 0 && otherwise) nodes = nothing(otherwise);
  nodes.forEach((node, i) => {
    const old = parent.children[i];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.children.length > nodes.length) parent.lastElementChild.remove();
}

function draw() {
  const { total, alarms } = view;
  const empty = view.all_dependencies === 0;
  $("#empty").hidden = !empty;
  $("main").hidden = $("#spans").hidden = empty;
  document.title = view.mood === "ok" ? "weir" : `${view.headline} · weir`;
  $("#headline").className = `name ${view.mood}`;
  if ($("#headline").textContent !== view.headline) $("#headline").textContent = view.headline;
  [...$("#spans").children].forEach((button, i) => button.setAttribute("aria-pressed", i === view.span));

  const shown = alarms.slice(0, 4).map((a) =>
    el("p", "banner alarm", el("b", "", "Alarm"), el("span", "", a.text), a.since && el("span", "soft", `raised at ${clock(a.since)}`)));
  if (alarms.length > shown.length) shown.push(el("p", "banner alarm", `and ${alarms.length - shown.length} more, which weir status lists`));
  fill("#alarms", shown);
  fill("#totals", [
    counted("Calls", total.calls), counted("Failed", total.failed_calls, "down"),
    figure("Error rate", percent(total.errors / Math.max(total.attempts, 1))), counted("Fallbacks", total.fallbacks, "fallback"),
    counted("In flight", view.in_flight), counted("Waiting", view.queued, "busy"),
  ]);
  fill("#dependencies", view.dependencies.map(dependency), "No dependency has that in its name.");
  const rest = view.matching - view.dependencies.length;
  $("#filter").hidden = view.all_dependencies <= pageOf && !asked.filter;
  $("#more").hidden = rest === 0;
  $("#more").textContent = `Show more (${amount(rest)} left)`;
  fill("#waiting", view.waiting.map(waiter), "Nobody is waiting.");
  fill("#events", events(view.events ?? []), "No trips, fallbacks or alarms in this time.");
  fill("#agents", view.agents.length ? agents(view.agents) : [], "No agent made a call in this time.");
}

let latest = 0; // numbers the requests, so that a late answer is dropped
let timer;

// refresh fetches the figures and redraws. While text is selected it does not redraw, so that the
// text can be copied, unless the user has asked for something.
async function refresh(wanted = false) {
  clearTimeout(timer);
  const mine = ++latest;
  let trouble = "";
  try {
    const response = await fetch(`?data&${new URLSearchParams(asked)}`, { signal: AbortSignal.timeout(10000) });
    if (!response.ok) trouble = `The gateway answered ${response.status}.`;
    const figures = await response.json();
    if (mine === latest && !trouble) view = figures;
  } catch {
    trouble ||= "The gateway does not answer.";
  }
  if (mine !== latest) return;
  $("#lost").hidden = !trouble;
  $("#lost").textContent = trouble && `${trouble} ${view ? `This is how things stood at ${clock(view.time)}.` : ""} Trying again…`;
  document.body.classList.toggle("stale", !!trouble);
  if (!document.hidden) timer = setTimeout(refresh, view?.span > 1 ? 5000 : 1000);
  if (view && (wanted || !getSelection().toString())) draw();
}

function ask(change) {
  Object.assign(asked, change);
  refresh(true);
}

function point(event) {
  const box = event.target.closest(".plot")?.getBoundingClientRect();
  if (!box && !pointer.name) return;
  pointer = box ? { name: event.target.closest("article").dataset.name, along: Math.max(event.clientX - box.left, 0) / box.width } : {};
  draw();
}

[...$("#spans").children].forEach((button, span) => button.addEventListener("click", () => ask({ span })));
$("#filter").addEventListener("input", (event) => ask({ filter: event.target.value, show: pageOf }));
$("#more").addEventListener("click", () => ask({ show: asked.show + 2 * pageOf }));
document.body.addEventListener("pointermove", point);
document.addEventListener("visibilitychange", () => refresh());
refresh();
