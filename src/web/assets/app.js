// Keeps a page current, and adds what HTML cannot do: copying, filtering while you type, and arrow keys on the map.
//
// The server sends the version of what it shows. For a new one, the page is fetched again and merged into the one on
// the screen, so that whatever has not changed keeps its focus, selection and scroll position.

/** Without a message for this long, the server has gone. All times are in milliseconds. */
const SILENCE = 4000;
/** Ages and deadlines change without a new version. */
const REDRAW = 10000;
/** The least time between two loads of one part. */
const PART_PAUSE = 1000;
const TIMEOUT = 30000;
/** Attributes that the user or this script sets. */
const OURS = ["open", "aria-label", "data-flip"];

const root = document.documentElement;
const isFrozen = document.body.hasAttribute("data-frozen");
const channel = new BroadcastChannel(document.baseURI);
/** @type {WeakMap<Element, {stamp: string | undefined, at: number}>} */
const loadedParts = new WeakMap();
let version = Number(document.body.dataset.version);
let announced = version;
let heardAt = Date.now();
let drawnAt = Date.now();
let drawnUrl = location.href;
let isDrawing = false;
let hasFailed = false;
let stream = new AbortController();

/** @param {Node} node */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const name = node.getAttribute("id") ?? node.getAttribute("href") ?? node.getAttribute("name");
  return `${node.nodeName} ${name ?? (node.matches("option") ? node.getAttribute("value") : "")}`;
}

/**
 * Gives `old` the children of `next`, reusing those that it has.
 * @param {Element} old
 * @param {Element} next
 */
function mergeChildren(old, next) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const node of old.childNodes) {
    const alike = unused.get(keyOf(node));
    if (alike) alike.push(node);
    else unused.set(keyOf(node), [node]);
  }
  const children = [...next.childNodes].map((node) => merge(unused.get(keyOf(node))?.shift(), node));
  for (const node of [...unused.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const node of children) {
    if (node === place) place = node.nextSibling;
    else old.insertBefore(node, place);
  }
}

/**
 * @param {ChildNode | undefined} old
 * @param {ChildNode} next
 * @returns {ChildNode} the one of them to keep
 */
function merge(old, next) {
  if (!old) return next;
  if (old.isEqualNode(next)) return old;
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && !OURS.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // A part is loaded by itself.
  if (!old.matches("[data-part]")) mergeChildren(old, next);
  return old;
}

/**
 * @param {Element | null} old
 * @param {Element | null} next
 */
function update(old, next) {
  if (!old || !next) return;
  const focused = document.activeElement;
  // A fetched page is parsed as if there were no script.
  for (const unwanted of next.querySelectorAll("noscript")) unwanted.replaceChildren();
  mergeChildren(old, next);
  if (!(focused instanceof HTMLElement) || focused === document.activeElement) return;
  // It has been moved, as when a member's state has changed.
  const twin = [...old.querySelectorAll("a")].find((link) => keyOf(link) === keyOf(focused));
  (focused.isConnected ? focused : twin)?.focus({ preventScroll: true });
}

/** @param {string} url */
async function load(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("main")) throw new Error(`HTTP ${response.status}`);
  return page;
}

async function draw() {
  const url = location.href;
  isDrawing = true;
  try {
    const page = await load(isFrozen ? "frame" : url);
    // What was typed meanwhile has asked for another page.
    if (url !== location.href) return;
    for (const id of ["identity", "banners", "notes", ...(isFrozen ? [] : ["sections", "main"])]) {
      update(document.getElementById(id), page.getElementById(id));
    }
    if (!isFrozen) document.title = page.title;
    version = Number(page.body.dataset.version);
    root.toggleAttribute("data-asleep", document.hidden);
    [drawnAt, drawnUrl, hasFailed] = [Date.now(), url, false];
  } catch {
    hasFailed = true;
  } finally {
    isDrawing = false;
  }
  loadParts();
}

function loadParts() {
  for (const part of document.querySelectorAll("[data-part]")) {
    if (!(part instanceof HTMLElement)) continue;
    const { part: url = "", stamp, every } = part.dataset;
    const last = loadedParts.get(part);
    if (last && Date.now() - last.at < (last.stamp === stamp ? Number(every) * 1000 : PART_PAUSE)) continue;
    loadedParts.set(part, { stamp, at: Number.POSITIVE_INFINITY });
    load(url)
      .then((page) => update(part, page.getElementById("part")))
      .then(
        () => loadedParts.set(part, { stamp, at: Date.now() }),
        () => loadedParts.set(part, { stamp: undefined, at: Date.now() }),
      );
  }
}

function tick() {
  if (document.hidden) return;
  const isSilent = Date.now() - heardAt > SILENCE;
  const ended = document.getElementById("ended");
  if (ended) ended.hidden = !isSilent && !hasFailed;
  if (isSilent) return;
  const isOld = root.hasAttribute("data-asleep") || Date.now() - drawnAt > REDRAW;
  if (!isDrawing && (isOld || announced > version || drawnUrl !== location.href)) void draw();
  loadParts();
}

/** @param {MessageEvent<string>} message */
function hear(message) {
  [announced, heardAt] = [Number(message.data), Date.now()];
  tick();
}

/** A browser allows few connections to one host. So one visible tab holds the stream, and tells the others. */
function listen() {
  stream.abort();
  stream = new AbortController();
  const { signal } = stream;
  if (document.hidden) {
    // It is not followed while it is hidden, so it must not look current when it is shown again.
    root.setAttribute("data-asleep", "");
    return;
  }
  heardAt = Date.now();
  const hold = () => {
    if (signal.aborted) return;
    const source = new EventSource("changes");
    source.onmessage = (message) => {
      channel.postMessage(message.data);
      hear(message);
    };
    return new Promise((release) => signal.addEventListener("abort", () => release(source.close())));
  };
  navigator.locks.request(document.baseURI, { signal }, hold).catch(() => {});
  tick();
}

/** @param {Event} event */
function filter(event) {
  const form = event.target instanceof Element && event.target.closest("form[data-instant]");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const url = new URL(form.action);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.set(name, String(value));
  history.replaceState(null, "", url);
  tick();
}

/** @param {MouseEvent} event */
async function copy({ target }) {
  if (!(target instanceof HTMLElement && target.matches(".copy"))) return;
  const written = navigator.clipboard.writeText(target.previousElementSibling?.textContent ?? "");
  target.textContent = await written.then(
    () => "Copied",
    () => "Not copied",
  );
  setTimeout(() => target.replaceChildren("Copy"), 1500);
}

/** @param {Event} event */
function cellOf({ target }) {
  return target instanceof HTMLAnchorElement && target.matches(".cells a") ? target : undefined;
}

/**
 * In a large fleet, most cells come without their member's name.
 * @param {Event} event
 */
async function nameCell(event) {
  const cell = cellOf(event);
  cell?.toggleAttribute("data-flip", cell.getBoundingClientRect().left > root.clientWidth / 2);
  if (!cell || cell.hasAttribute("aria-label")) return;
  const response = await fetch(`${cell.href}/name`, { signal: AbortSignal.timeout(SILENCE) }).catch(() => {});
  if (response?.ok) cell.setAttribute("aria-label", await response.text());
}

/**
 * Arrow keys move between the cells of a band, and Tab leaves it.
 * @param {KeyboardEvent} event
 */
function moveOnMap(event) {
  const cell = cellOf(event);
  if (!cell?.parentElement) return;
  const cells = [...cell.parentElement.querySelectorAll("a")];
  const row = cells.filter((other) => other.offsetTop === cells[0]?.offsetTop).length;
  if (event.key === "Tab") cells.at(event.shiftKey ? 0 : -1)?.focus({ preventScroll: true });
  /** @type {Record<string, number>} */
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row };
  const step = steps[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  cells[cells.indexOf(cell) + step]?.focus();
}

channel.onmessage = hear;
document.addEventListener("visibilitychange", listen);
document.addEventListener("input", filter);
document.addEventListener("change", filter);
document.addEventListener("submit", filter);
document.addEventListener("click", copy);
document.addEventListener("mouseover", nameCell);
document.addEventListener("focusin", nameCell);
document.addEventListener("keydown", moveOnMap);
setInterval(tick, 250);
listen();
