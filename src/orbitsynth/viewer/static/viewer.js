// The URL's fragment holds the query and the position, so that Back and reloading work.
// Text from the dataset enters the page only as text nodes.

const PAGE_SIZE = 48;
const MIN_FRAME_PERIOD_MS = 33;
const MAX_FRAME_PERIOD_MS = 200;

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const player = { row: 0, frame: 0, timesS: [], cursor: null, isPlaying: false, runId: 0 };
let total = 0;
let renderId = 0;

async function fetchJson(path, options) {
  const response = await fetch(`api/${path}`, options);
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `${response.status} ${response.statusText}`);
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createTable(rows, onRowClick, onHeadingClick) {
  const toHandler = (handler, value) =>
    handler ? { className: "clickable", onclick: () => handler(value) } : {};
  const headings = Object.keys(rows[0] ?? {}).map((name) => createElement("th", toHandler(onHeadingClick, name), name));
  const lines = rows.map((row, index) => {
    const cells = Object.values(row).map((cell) => createElement("td", {}, cell));
    return createElement("tr", toHandler(onRowClick, index), ...cells);
  });
  return createElement("table", {}, createElement("tr", {}, ...headings), ...lines);
}

function readState() {
  const defaults = { where: "", sort: dataset.sort, descending: String(dataset.sort !== ""), offset: "0", view: "grid" };
  return { ...defaults, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

function updateState(changes) {
  location.hash = new URLSearchParams({ ...readState(), ...changes });
}

function getFrameUrl(row, frame) {
  const layers = [...ui.layers.querySelectorAll(":checked")].map((input) => input.name);
  return `api/items/${row}/frames/${frame}?${new URLSearchParams({ layers })}`;
}

function waitForImage(image) {
  return image.decode().catch(() => {});  // It rejects when a newer source replaces this one.
}

async function render() {
  const id = ++renderId;
  const state = readState();
  const isGrid = state.view === "grid";
  const offset = Math.max(Number(state.offset) || 0, 0);
  setPlaying(false);
  ui.where.value = state.where;
  ui.sort.value = state.sort;
  ui.descending.checked = state.descending === "true";
  try {
    const page = await fetchJson(`items?${new URLSearchParams({ ...state, offset, limit: isGrid ? PAGE_SIZE : 2 })}`);
    if (id !== renderId) return;
    total = page.total;
    const end = isGrid ? offset + page.rows.length : offset + 1;
    const range = isGrid ? `${offset + 1}–${end}` : end;
    ui.position.textContent = page.rows.length ? `${range} of ${total.toLocaleString("en")}` : "No item matches";
    ui.previous.disabled = offset === 0;
    ui.next.disabled = end >= total;
    ui.error.textContent = "";
    ui.back.hidden = isGrid;
    ui.grid.hidden = !isGrid;
    ui.item.hidden = isGrid || !page.rows.length;
    if (isGrid) await renderGrid(page, offset, state);
    else if (page.rows.length) await renderItem(page, id);
  } catch (error) {
    if (id === renderId) ui.error.textContent = error.message;
  }
}

async function renderGrid(page, offset, state) {
  const openItem = (index) => updateState({ view: "item", offset: offset + index });
  if (!dataset.has_images) {
    const sortBy = (sort) => updateState({ sort, descending: sort === state.sort && state.descending !== "true", offset: 0 });
    ui.grid.replaceChildren(createTable(page.values, openItem, sortBy));
    return;
  }
  const tiles = page.rows.map((row, index) => {
    const values = page.values[index];
    const caption = dataset.captions.map((name) => values[name]);
    if (state.sort in values && !dataset.captions.includes(state.sort)) caption.push(`${state.sort} ${values[state.sort]}`);
    const image = createElement("img", { src: `${getFrameUrl(row, 0)}&thumbnail`, alt: "" });
    return createElement("button", { className: "tile", onclick: () => openItem(index) }, image, caption.join(" · "));
  });
  ui.grid.replaceChildren(createElement("div", { className: "tiles" }, ...tiles));
  await Promise.all([...ui.grid.querySelectorAll("img")].map(waitForImage));
}

async function renderItem({ rows: [row, nextRow], values: [values] }, id) {
  const item = await fetchJson(`items/${row}`);
  if (id !== renderId) return;
  Object.assign(player, { row, frame: row === player.row ? player.frame : 0, timesS: item.times_s, cursor: null });
  ui.player.hidden = !item.times_s.length;
  ui.controls.hidden = item.times_s.length < 2;
  ui.slider.max = item.times_s.length - 1;
  ui.legend.replaceChildren(...Object.entries(item.legend).map(([name, colour]) => {
    const swatch = createElement("span", { className: "swatch" });
    swatch.style.background = `rgb(${colour})`;
    return createElement("span", {}, swatch, name);
  }));
  const attributes = Object.entries(values).map(([name, value]) => ({ name, value }));
  ui.tables.replaceChildren(...Object.entries({ ...item.tables, attributes }).map(([title, rows]) => {
    const seek = rows[0]?.frame && ((index) => showFrame(Number(rows[index].frame)));
    return createElement("div", {}, createElement("h2", {}, title), createTable(rows, seek));
  }));
  ui.figure.style.opacity = 0.3;  // It still shows the previous item.
  const [figure] = await Promise.all([fetchJson(`items/${row}/figure`), item.times_s.length && showFrame(player.frame)]);
  if (id !== renderId) return;
  ui.plot.hidden = !figure.image;
  if (figure.image) ui.figure.src = figure.image;
  ui.figure.style.opacity = 1;
  player.cursor = figure.cursor;
  moveCursor();
  ui.item.dataset.loaded = values.id;
  if (figure.image && nextRow !== undefined) await fetchJson(`items/${nextRow}/figure`);  // The server caches it.
}

function moveCursor() {
  ui.cursor.hidden = !player.cursor;
  if (player.cursor) ui.cursor.style.left = `${100 * player.cursor[player.frame]}%`;
}

async function showFrame(frame) {
  player.frame = Math.min(Math.max(frame, 0), player.timesS.length - 1);
  ui.slider.value = player.frame;
  ui.clock.textContent = `frame ${player.frame}, ${player.timesS[player.frame].toFixed(2)} s`;
  moveCursor();
  ui.frame.src = getFrameUrl(player.row, player.frame);
  await waitForImage(ui.frame);
}

async function setPlaying(isPlaying) {
  const runId = ++player.runId;
  player.isPlaying = isPlaying;
  ui.play.textContent = isPlaying ? "Pause" : "Play";
  const periodMs = Math.min(Math.max(1000 * (player.timesS[1] - player.timesS[0]), MIN_FRAME_PERIOD_MS), MAX_FRAME_PERIOD_MS);
  while (isPlaying && runId === player.runId) {
    const delay = new Promise((resolve) => setTimeout(resolve, periodMs));
    await Promise.all([showFrame((player.frame + 1) % player.timesS.length), delay]);
  }
}

function stepPosition(direction) {
  const state = readState();
  const offset = Number(state.offset) + direction * (state.view === "grid" ? PAGE_SIZE : 1);
  if (offset < total) updateState({ offset: Math.max(offset, 0) });
}

function showGrid() {
  updateState({ view: "grid", offset: Math.floor(readState().offset / PAGE_SIZE) * PAGE_SIZE });
}

function submitQuery(event) {
  event.preventDefault();
  updateState({ where: ui.where.value, sort: ui.sort.value, descending: ui.descending.checked, offset: 0, view: "grid" });
}

function handleKey(event) {
  if (ui.item.hidden || event.target.matches("#where, #sort") || event.altKey || event.ctrlKey || event.metaKey) return;
  const isSequence = player.timesS.length > 1;
  const stepFrame = (direction) => (isSequence ? showFrame(player.frame + direction) : stepPosition(direction));
  const action = {
    ArrowUp: () => stepPosition(-1),
    ArrowDown: () => stepPosition(1),
    ArrowLeft: () => stepFrame(-1),
    ArrowRight: () => stepFrame(1),
    Escape: showGrid,
    " ": isSequence && !event.target.matches("button, [type=checkbox]") && (() => setPlaying(!player.isPlaying)),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function seekInFigure(event) {
  if (!player.cursor) return;
  const distances = player.cursor.map((x) => Math.abs(x - event.offsetX / ui.figure.clientWidth));
  showFrame(distances.reduce((best, distance, frame) => (distance < distances[best] ? frame : best), 0));
}

async function reportImageError() {
  const response = await fetch(ui.frame.src).catch(() => null);
  ui.error.textContent = (await response?.json().catch(() => null))?.error ?? "The image cannot be loaded";
}

const dataset = await fetchJson("dataset");
document.title = ui.title.textContent = dataset.title;
ui.sort.append(...dataset.columns.map((name) => createElement("option", { value: name }, name)));
ui.layers.append(...Object.entries(dataset.layers).map(([name, checked]) =>
  createElement("label", {}, createElement("input", { type: "checkbox", name, checked }), ` ${name}`)));
ui.layers.onchange = () => (ui.item.hidden ? render() : showFrame(player.frame));
ui.query.onsubmit = ui.sort.onchange = ui.descending.onchange = submitQuery;
ui.previous.onclick = () => stepPosition(-1);
ui.next.onclick = () => stepPosition(1);
ui.back.onclick = showGrid;
ui.play.onclick = () => setPlaying(!player.isPlaying);
ui.slider.oninput = () => showFrame(Number(ui.slider.value));
ui.figure.onclick = seekInFigure;
ui.frame.onerror = reportImageError;
addEventListener("keydown", handleKey);
addEventListener("hashchange", render);
await render();
await fetchJson("prepare", { method: "POST" });
