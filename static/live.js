// Applies what the websocket sends to a page whose <main> names a topic in data-live.
// A message holds changed fragments of the page, and one letter per placement, each by element id.

const topic = document.querySelector("main").dataset.live;
const notice = document.getElementById("offline");
const lostText = notice.textContent;
const cellStates = new Map();
let applied = Promise.resolve();

// Two nodes are alike if a click on either would mean the same.
const alike = (a, b) => a.nodeName === b.nodeName && ["id", "action", "href", "name", "value"].every((n) => a.getAttribute?.(n) === b.getAttribute?.(n));

// Changes only what differs, so that a selection or a scroll position outlives the figure that ticks beside it.
function morph(parent, model) {
  const have = [...parent.childNodes];
  const want = [...model.childNodes];
  for (const surplus of have.slice(want.length)) surplus.remove();
  for (const [i, fresh] of want.entries()) {
    const node = have[i];
    if (!node) parent.append(fresh);
    else if (node.isEqualNode(fresh)) continue;
    else if (node.nodeType !== Node.ELEMENT_NODE || !alike(node, fresh) || node.matches(".map")) node.replaceWith(fresh);
    else {
      for (const name of node.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
      for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
      morph(node, fresh);
    }
  }
}

// The latest HTML of each fragment that cannot show it yet, by element.
const held = new Map();

function replace(element, html) {
  const focused = element.contains(document.activeElement) && document.activeElement.outerHTML;
  const opened = [...element.querySelectorAll("details[open][id]")];
  const model = document.createElement("template");
  model.innerHTML = html;
  // An update never takes away a confirmation that is open. It waits until that is closed.
  const waits = opened.some((details) => details.matches(".confirm") && !model.content.getElementById(details.id));
  element.classList.toggle("held", waits);
  if (waits) return held.set(element, html);
  held.delete(element);
  morph(element, model.content);
  for (const { id } of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused && !element.contains(document.activeElement)) [...element.querySelectorAll("a, button, summary")].find((e) => e.outerHTML === focused)?.focus();
}

addEventListener("toggle", () => [...held].forEach(([element, html]) => replace(element, html)), { capture: true });

function paint(map, states) {
  for (const cell of map.querySelectorAll("i")) {
    const state = states[cell.dataset.shard];
    if (cell.className !== state) cell.className = state;
  }
}

function apply({ html = {}, cells = {} }) {
  for (const [id, content] of Object.entries(html)) {
    const element = document.getElementById(id);
    if (element) replace(element, content);
  }
  for (const [id, states] of Object.entries(cells)) cellStates.set(id, states);
  for (const [id, states] of cellStates) {
    const map = document.getElementById(id);
    // A map that has just arrived is blank.
    if (map && map.painted !== states) paint(map, (map.painted = states));
  }
}

// A link that is replaced between press and release is never clicked, so messages wait for the release.
let released = Promise.resolve();
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    addEventListener("pointerup", () => setTimeout(resolve), { once: true });
    setTimeout(resolve, 1000);
  });
});

// The console sends something every five seconds. A socket that has died without closing sends nothing.
const silenceLimit = 12000;

function connect(pause) {
  const url = new URL(topic, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  let silence = setTimeout(drop, silenceLimit);
  socket.onclose = drop;
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(drop, silenceLimit);
    pause = 250;
    applied = applied.then(() => released).then(() => apply(JSON.parse(data)));
    notice.hidden = true;
    document.body.dataset.connected = "true";
  };

  function drop() {
    clearTimeout(silence);
    socket.onclose = socket.onmessage = null;
    socket.close();
    notice.hidden = false;
    // The console ends a socket whose page it cannot keep current, as when the coordinator is down.
    const explain = (status) => (notice.textContent = status === 503 ? notice.dataset.coordinatorDown : lostText);
    fetch("/readyz", { method: "HEAD" }).then(({ status }) => explain(status), explain);
    document.body.dataset.connected = "false";
    // A socket is not told why it was refused. If the sign-in has ended, the page gives way to the form, unless that
    // would lose something typed.
    fetch("/account", { method: "HEAD" }).then(({ status }) => status === 401 && !document.body.dataset.typed && location.reload(), () => {});
    setTimeout(connect, pause, Math.min(2 * pause, 4000));
  }
}

if (topic) connect(250);
