// Keys and clicks become requests, one at a time. The page shows only what the server has confirmed.

import { eye, isOpen, number, pointIn, tile, timeline } from "./drawing.js";

const ORDERS = { doubtful: "doubtful first", surest: "surest first", time: "as recorded" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DECISIONS = ["accept", "reject", "hide"];
const $ = (id) => document.getElementById(id);

const place = new URLSearchParams(location.hash.slice(1));
let view = { sheet: place.has("sheet"), whole: place.has("whole") };
let screen = null;
let pending = [];
const leftOut = new Set();

// `command` is called when its turn comes, so that it sees what those before it did.
async function send(command) {
  if (pending.push(command) > 1) return;
  document.body.ariaBusy = "true";
  try {
    for (; pending.length; pending.shift()) await perform(pending[0]());
  } catch (error) {
    // Keys pressed since were meant for a screen that never came.
    pending = [];
    say(error.message, true);
  }
  document.body.ariaBusy = "false";
}

async function perform({ saved, ...command }) {
  const request = { index: screen?.index, revision: screen?.revision, ...view, ...command };
  if (saved) say("Saving…");
  screen = await post("act", request, saved ? "Not saved: " : "");
  view = { sheet: request.sheet, whole: request.whole };
  draw();
  const left = screen.sources.proposed + screen.sources.none;
  say([saved && `Saved: ${saved}.`, !left && "Every window is reviewed."].filter(Boolean).join(" "));
}

async function post(path, content, prefix) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(content) }).catch(() => {
    throw new Error(`${prefix}eetdeploy does not answer. Run it again, and open the address that it prints.`);
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${prefix}${answer.error}.`);
  return answer;
}

function say(text, failed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", failed);
}

function draw() {
  const { count, sources, nearby } = screen;
  const reviewed = count - sources.proposed - sources.none;
  document.title = `${screen.name} · eetdeploy review`;
  $("name").textContent = screen.name;
  $("about").textContent = `user ${screen.user}${screen.model ? ` · seeded by ${screen.model}` : ""}`;
  Object.assign($("bar"), { max: count, value: reviewed });
  const imported = sources.imported ? `, ${number(sources.imported)} of them imported` : "";
  $("progress").textContent = `${number(reviewed)} of ${number(count)} reviewed${imported}`;
  $("layout-text").textContent = view.sheet ? "Show one window" : "Show a sheet of many";
  $("whole-text").textContent = view.whole ? "Show the ROI" : "Show the whole sensor";
  $("order-text").textContent = `Order: ${ORDERS[screen.order]}`;
  $("undo").disabled = !screen.can_undo;
  for (const element of document.querySelectorAll("[data-single]")) {
    element.disabled = view.sheet;
    element.classList.toggle("inactive", view.sheet);
  }
  $("single").hidden = view.sheet;
  $("many").hidden = !view.sheet;
  (view.sheet ? drawSheet : drawSingle)();
  $("nearby-span").textContent = `windows ${number(nearby.edges[0])} to ${number(nearby.edges.at(-1) - 1)}`;
  for (const id of ["nearby", "timeline"]) timeline($(id), screen[id], screen.index);
  const flags = Object.keys(view).filter((name) => view[name]);
  history.replaceState(null, "", `#${[`window=${screen.index}`, ...flags].join("&")}`);
}

function drawSingle() {
  const { window, strip } = screen;
  $("caption").textContent = [
    `Window ${number(window.index)}`,
    screen.in_time && `${window.seconds.toFixed(3)} s`,
    `${number(window.events)} events`,
    window.hidden && isOpen(window) ? "likely a blink" : `quality ${window.quality.toFixed(2)}`,
    window.center && `x ${window.center[0].toFixed(1)}, y ${window.center[1].toFixed(1)}`,
    window.source === "none" ? "no label" : window.source,
  ].filter(Boolean).join(" · ");
  $("accept-text").textContent = "Accept";
  $("accept").disabled = false;
  $("stage").replaceChildren(eye(window, screen, true));
  $("strip").replaceChildren(...strip.map((each) => (each ? neighbour(each) : document.createElement("span"))));
}

function neighbour(window) {
  const ms = Math.round(1000 * (window.seconds - screen.window.seconds));
  const remark = screen.in_time ? `${ms > 0 ? "+" : ""}${number(ms)} ms` : window.quality.toFixed(2);
  const button = tile(window, screen, remark);
  if (window.index === screen.index) button.ariaCurrent = "true";
  button.onclick = () => send(() => ({ action: "show", index: window.index }));
  return button;
}

function drawSheet() {
  $("hint").textContent = screen.sheet.length
    ? "Click the wrong ones to leave them out, and accept the rest. A double click opens one."
    : "No proposal is left to accept.";
  $("sheet").replaceChildren(...screen.sheet.map(choice));
  countChosen();
}

function choice(window) {
  const button = tile(window, screen, window.hidden ? "blink" : window.quality.toFixed(2));
  button.ariaPressed = String(!leftOut.has(window.index));
  button.onclick = () => {
    if (!leftOut.delete(window.index)) leftOut.add(window.index);
    button.ariaPressed = String(!leftOut.has(window.index));
    countChosen();
  };
  button.ondblclick = () => send(() => ({ action: "show", index: window.index, sheet: false }));
  return button;
}

const chosen = () => [...$("sheet").querySelectorAll("[aria-pressed=true]")].map((each) => +each.dataset.index);

function countChosen() {
  $("accept-text").textContent = `Accept ${chosen().length}`;
  $("accept").disabled = !chosen().length;
}

const clamp = (value, length) => Math.min(Math.max(value, 0), length - 1);
const goTo = (index) => ({ action: "show", index: clamp(index, screen.count) });
const lastShown = () => screen.sheet?.at(-1)?.index ?? screen.index;
const thisWindow = () => `window ${number(screen.index)}`;

function moveTo(x, y) {
  const [width, height] = screen.sensor;
  return { action: "move", x: clamp(x, width), y: clamp(y, height), saved: `${thisWindow()} corrected` };
}

function nudge(dx, dy) {
  const [left, top, width, height] = screen.roi;
  const [x, y] = screen.window.center ?? screen.window.ellipse ?? [left + width / 2, top + height / 2];
  return moveTo(x + dx, y + dy);
}

const COMMANDS = {
  accept: () =>
    view.sheet
      ? { action: "accept", windows: chosen(), index: lastShown(), saved: `${chosen().length} windows accepted` }
      : { action: "accept", saved: `${thisWindow()} accepted` },
  reject: () => ({ action: "reject", saved: `${thisWindow()} rejected` }),
  hide: () => ({ action: "hide", saved: `${thisWindow()} marked as not visible` }),
  undo: () => ({ action: "undo", saved: "the last decision is undone" }),
  next: () => ({ action: "next", index: lastShown() }),
  previous: () => ({ action: "previous" }),
  earlier: () => goTo(screen.index - 1),
  later: () => goTo(screen.index + 1),
  layout: () => ({ action: "show", sheet: !view.sheet }),
  whole: () => ({ action: "show", whole: !view.whole }),
  order() {
    const names = Object.keys(ORDERS);
    return { action: "order", order: names[(names.indexOf(screen.order) + 1) % names.length] };
  },
};

for (const [id, command] of Object.entries(COMMANDS)) {
  // A key pressed twice must not accept a sheet that is still on its way.
  $(id).onclick = () => screen && !(id === "accept" && view.sheet && pending.length) && send(command);
}
for (const id of ["nearby", "timeline"]) {
  $(id).onclick = (event) => {
    const index = Math.floor(pointIn($(id), event).x);
    send(() => goTo(index));
  };
}

$("stage").onclick = (event) => {
  const { x, y } = pointIn($("stage").firstChild, event);
  const [{ index }, [left, top, width, height]] = [screen, screen.box];
  const within = (value, start, length) => value >= start - 0.5 && value < start + length - 0.5;
  if (within(x, left, width) && within(y, top, height)) send(() => ({ ...moveTo(x, y), index }));
};

$("finish").onclick = async () => {
  if (pending.length) return;
  try {
    await post("finish", {}, "");
    document.body.replaceChildren("The review has ended, and its decisions are saved. You can close this page.");
  } catch (error) {
    say(error.message, true);
  }
};

// A clicked button must not keep the focus, or Enter would press it again instead of accepting.
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const browsers = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!screen || browsers || (key === "Enter" && event.target.closest("button"))) return;
  const button = document.querySelector(`[data-keys~="${CSS.escape(key)}"]`);
  const arrow = !view.sheet && ARROWS[key];
  if (!button && !arrow) return;
  event.preventDefault();
  // A key that is held down neither runs ahead of the page, nor decides on windows that nobody saw.
  if (event.repeat && (pending.length || DECISIONS.includes(button?.id))) return;
  if (arrow) send(() => nudge(...arrow.map((step) => step * (event.shiftKey ? 5 : 1))));
  else if (button.id === "undo" && pending.length) send(COMMANDS.undo);
  else button.click();
});

send(() => (/^\d+$/.test(place.get("window")) ? { action: "show", index: +place.get("window") } : { action: "start" }));
