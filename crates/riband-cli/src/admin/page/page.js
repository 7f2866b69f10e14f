// Polls the status, and draws the header and the list of services.

import { html, number, percent, pill, span, sparkline, tone, update, urgency } from "./draw.js";
import { drawService } from "./service.js";

const element = (id) => document.getElementById(id);

let status = null;
let paused = false;
let latestRequest = 0;
// The order of the list stands still under the pointer, so that a click hits what it aimed at.
let order = new Map();

/** The service in the address, or else the one that needs attention most. A tie moves nothing. */
function selected() {
  const services = status?.services ?? [];
  const named = services.find(({ name }) => `#${name}` === location.hash);
  const shown = services.filter(({ instances }) => instances);
  return named ?? [...shown, ...services].sort(byUrgency)[0];
}

function byUrgency(a, b) {
  const idle = ({ health }) => Number(health === "idle");
  return urgency(a.health) - urgency(b.health) || idle(a) - idle(b);
}

async function load(detail) {
  const signal = AbortSignal.timeout(5000);
  const response = await fetch(`status.json?detail=${encodeURIComponent(detail)}`, { signal });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function refresh() {
  const request = ++latestRequest;
  const fresh = await load(selected()?.name ?? "").catch(() => null);
  if (request !== latestRequest) return;
  document.body.classList.toggle("stale", !fresh);
  if (!fresh) {
    document.title = "No contact · riband";
    return update(element("overview"), [pill("failing", "riband does not answer. Trying again…")]);
  }
  status = fresh;
  const service = selected();
  if (service && !service.instances) return refresh();
  drawHeader();
  drawList();
  update(element("service"), service
    ? drawService(service, status.window_seconds)
    : [html("p", "dim", "No services yet. One that comes from a registry appears with its first call.")]);
}

function drawHeader() {
  const count = (health) => status.services.filter((service) => service.health === health).length;
  const present = ["failing", "degraded", "healthy", "idle"].filter(count);
  const pills = present.map((health) => pill(health, `${count(health)} ${health}`));
  if (status.not_ready) pills.unshift(pill("degraded", `Not ready: ${status.not_ready}`));
  update(element("overview"), pills);
  element("about").textContent = `${status.version} · up ${span(status.uptime_seconds)}`;
  const worst = present.find((health) => urgency(health) < 2);
  document.title = worst ? `${count(worst)} ${worst} · riband` : "riband";
}

function drawList() {
  if (!status) return;
  if (!element("services").matches(":hover, :focus-within")) {
    order = new Map(status.services.toSorted(byUrgency).map(({ name }, place) => [name, place]));
  }
  const place = ({ name }) => order.get(name) ?? order.size;
  const wanted = element("filter").value.trim().toLowerCase();
  const current = selected();
  const rows = status.services
    .filter(({ name }) => name.includes(wanted))
    .sort((a, b) => place(a) - place(b))
    .map((service) => row(service, service === current));
  const nothing = wanted ? [html("p", "dim", "No service has that in its name.")] : [];
  update(element("services"), rows.length ? rows : nothing);
}

function row(service, isCurrent) {
  const { name, health, history, calls_per_second: rate, failed_share: failed } = service;
  const trouble = failed ? `${percent(failed)} failed` : urgency(health) < 2 && health;
  const facts = [rate ? `${number(rate)}/s` : "no calls", trouble].filter(Boolean).join(" · ");
  const link = { class: "service", href: `#${name}`, title: `${name}: ${service.summary}` };
  return html("a", { ...link, "aria-current": isCurrent },
    html("span", `dot ${tone(health)}`),
    html("span", "", html("b", "", name), html("span", "note", facts)),
    history.calls.slice(-60).some(Boolean) && sparkline([
      { values: history.calls, tone: "accent", curve: true, area: true },
      { values: history.failed, tone: "bad", area: true },
    ]));
}

async function poll() {
  try {
    if (!paused) await refresh();
  } finally {
    setTimeout(poll, document.hidden ? 10_000 : 1000);
  }
}

element("filter").addEventListener("input", drawList);
element("pause").addEventListener("click", ({ target }) => {
  paused = !paused;
  target.textContent = paused ? "Resume" : "Pause";
});
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || paused || refresh());
poll();
