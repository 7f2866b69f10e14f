// Draws one service in detail.

import { bar, chart, html, millis, number, percent, pill, tone, urgency } from "./draw.js";

const MOST_INSTANCES = 200;

export function drawService(service, windowSeconds) {
  const recently = `last ${windowSeconds} s`;
  return [
    html("div", "",
      html("div", "title", html("h1", "", service.name), pill(service.health)),
      html("p", { class: "summary", id: "summary" }, service.summary)),
    tiles(service, recently),
    html("div", "pair", traffic(service.history), latency(service.history)),
    instances(service, recently),
    html("div", "pair uneven",
      list("failed-calls", "Latest failed calls", service.failed_calls.map(failedCall)),
      list("changes", "Latest changes", service.changes.map(change))),
  ];
}

function card(id, title, note, ...content) {
  const header = html("header", "", html("h2", "", title), html("span", "note", note));
  return html("section", { class: "card", id }, header, ...content);
}

function tiles(service, recently) {
  const tile = (label, value, note, colour) =>
    html("div", "tile", html("span", "note", label), html("b", colour || "", value), html("span", "note", note));
  const { failed_share: failed, attempts_per_call: attempts, retry_budget: budget, breaker } = service;
  const limit = service.limit === null ? "no limit" : `limit ${number(service.limit)}`;
  const queued = service.calls_queued ? `, ${number(service.calls_queued)} queued` : "";
  return html("section", "card tiles",
    tile("Calls a second", number(service.calls_per_second), recently),
    tile("Failed", percent(failed), "after retries", failed >= 0.001 && "bad"),
    tile("Latency, p99", millis(service.p99_ms), `median ${millis(service.p50_ms)}`),
    tile("Attempts a call", attempts?.toFixed(2) ?? "–", "with retries", attempts >= 1.2 && "warn"),
    budget === null
      ? tile("Retry budget", "Off", "retries are unlimited", "dim")
      : tile("Retry budget", number(budget), "retries left", budget < 1 && "warn"),
    tile("In flight", number(service.calls_in_flight), limit + queued, queued && "warn"),
    breaker === null
      ? tile("Breaker", "None", "not configured", "dim")
      : tile("Breaker", ...BREAKER_LOOKS[breaker]));
}

const BREAKER_LOOKS = {
  closed: ["Closed", "calls pass"],
  open: ["Open", "calls are refused", "bad"],
  "half-open": ["Half-open", "trial calls pass", "warn"],
};

const key = (toneName, text) => html("span", `key tone-${toneName}`, text);

function traffic({ calls, attempts, failed }) {
  const keys = [key("accent", "calls"), key("warn", "attempts"), key("bad", "failed calls")];
  return card("traffic", "Each second", keys, chart([
    { values: attempts, tone: "warn", curve: true },
    { values: calls, tone: "accent", curve: true, area: true },
    { values: failed, tone: "bad", area: true },
  ], number));
}

function latency({ p99_ms: values }) {
  return card("latency", "Latency", key("accent", "p99"), chart([{ values, tone: "accent", curve: true }], millis));
}

function instances(service, recently) {
  const all = service.instances.toSorted((a, b) => urgency(a.state) - urgency(b.state));
  const largest = all.reduce((most, { share }) => Math.max(most, share), 0) || 1;
  const row = (instance) => html("tr", { "data-state": instance.state },
    html("td", "", html("code", "", instance.address), instance.zone && html("span", "note", ` ${instance.zone}`)),
    html("td", "", pill(instance.state)),
    html("td", "reason", instance.reason),
    html("td", "", html("div", "share",
      bar(instance.share / largest, urgency(instance.state) < 2 ? tone(instance.state) : "tone-accent"),
      html("span", "number", percent(instance.share)))),
    html("td", instance.failed_share ? "number bad" : "number dim", percent(instance.failed_share)),
    html("td", "number", millis(instance.mean_latency_ms)),
    html("td", "number", instance.in_flight));
  const head = html("tr", "",
    ["Instance", "State", "Why", "Share of attempts"].map((text) => html("th", "", text)),
    ["Failed", "Mean time", "In flight"].map((text) => html("th", "number", text)));
  const rows = all.slice(0, MOST_INSTANCES).map(row);
  const hidden = all.length - rows.length;
  const note = [discovery(service.discovery), `${service.rule} rule`, recently].filter(Boolean);
  return card("instances", `Instances (${number(all.length)})`, note.join(" · "),
    service.discovery?.error && html("p", "warn", `The latest lookup failed: ${service.discovery.error}`),
    rows.length > 0 && html("div", "scroll", html("table", "", html("thead", "", head), html("tbody", "", rows))),
    hidden > 0 && html("p", "note", `${number(hidden)} more are in status.json.`));
}

function discovery(state) {
  if (!state) return "";
  const age = state.age_seconds === null ? "not listed yet" : `listed ${state.age_seconds} s ago`;
  return `from ${state.source}, ${age}`;
}

function list(id, title, entries) {
  return card(id, title, "", entries.length ? entries : html("p", "dim", "None so far."));
}

function entry(time, ...content) {
  const clock = new Date(time).toLocaleTimeString("en-GB");
  return html("div", "entry", html("time", { datetime: time, title: time }, clock), ...content);
}

const ERRORS = { connect: "could not connect", tls: "TLS failed" };

function failedCall(call) {
  const attempt = ({ address, status, error, sent, hedge, duration_ms: took }) => html("li", "",
    html("code", "", address),
    ` ${status ?? ERRORS[error] ?? error.replaceAll("_", " ")} after ${millis(took)}`,
    hedge && ", a hedge",
    !sent && ", not sent");
  const request = `${call.method} ${call.path}`;
  const unanswered = call.attempts.length ? "No response" : "Refused";
  const why = call.stop_reason === "answered" ? "this status is not retried" : call.why;
  return entry(call.time,
    html("div", "request", html("code", { title: request }, request), pill("failing", call.status ?? unanswered),
      call.times > 1 && html("span", "note", `and ${number(call.times - 1)} like it`)),
    html("p", "", `stopped after ${millis(call.duration_ms)}: ${why}.`),
    call.attempts.length > 0 && html("ol", "", call.attempts.map(attempt)),
    call.trace_id && html("span", "note", "Trace ", html("code", "", call.trace_id)));
}

function change({ time, what, times }) {
  return entry(time, html("p", "", what, times > 1 && html("span", "dim", ` (${times} times)`)));
}
