
// What is chosen lives in the address after `#`, so that links, Back and bookmarks all work.

const byId = id => document.getElementById(id);
const replace = (id, ...children) => {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
};
const data = JSON.parse(byId("data").textContent);
const VIEWS = { before: ["Before", viewBefore], after: ["After", viewAfter], egraph: ["E-graph", viewEGraph] };
const MARGIN = 28, LEAST_DRAG = 6, canvas = byId("canvas");
let program, state, drawnKey, drawing, zoom = 1, dragged = 0;

/** Adds to each value the ways back to it. */
function index({ values, groups }) {
  values.forEach((value, number) => {
    Object.assign(value, { users: [], groups: [], readBy: [] });
    for (const operand of value.operands) values[operand].users.push(number);
    if (value.op === "expand") value.number = values[value.operands[0]].number;
  });
  groups.forEach((group, number) => {
    for (const root of group.roots) values[root].storedBy = number;
    for (const input of group.inputs) values[input].readBy.push(number);
    for (const op of group.computed) values[op].groups[group.roots.includes(op) ? "unshift" : "push"](number);
  });
  for (const value of values) {
    const isKept = value.result || value.storedBy !== undefined;
    value.isDrawn = isKept || !value.number;
    value.isOp = isKept || (value.isDrawn && !isGiven(value));
  }
  return [...values.keys()].filter(number => values[number].isOp);
}

function linkTo(choice) {
  const { function: number, view, ops, reach } = state;
  const entries = Object.entries({ function: number, view, ops, reach, ...choice });
  return "#" + new URLSearchParams(entries.filter(([, value]) => value !== undefined));
}

/** The group in which to show a value. A view of a stored value may be in none. */
function groupOf(number) {
  const value = program.values[number], source = value.operands[0];
  return value.groups[0] ?? value.readBy[0] ?? (source === undefined ? 0 : groupOf(source));
}
const linkToValue = value => linkTo({ group: groupOf(value), value });

function readState() {
  const given = new URLSearchParams(location.hash.slice(1) || (data.chosen ? { ...data.chosen, view: "egraph" } : {}));
  const numberBelow = (name, limit) =>
    (/^\d+$/.test(given.get(name)) && Number(given.get(name)) < limit ? Number(given.get(name)) : undefined);
  const number = numberBelow("function", data.functions.length) ?? 0;
  if (program !== data.functions[number]) openFunction(number);
  const value = numberBelow("value", program.values.length);
  state = {
    function: number, value,
    view: Object.hasOwn(VIEWS, given.get("view")) ? given.get("view") : "after",
    group: numberBelow("group", program.groups.length) ?? (value === undefined ? 0 : groupOf(value)),
    class: numberBelow("class", Infinity), reach: numberBelow("reach", Infinity), ops: numberBelow("ops", 2),
  };
}

function openFunction(number) {
  program = data.functions[number];
  program.ops ??= index(program);
  const launches = program.kernels.reduce((sum, kernel) => sum + kernel.launches.length * kernel.groups.length, 0);
  replace("summary", `@${program.name} on ${data.target}: ${counted(program.kernels.length, "kernel")}, ` +
    counted(launches, "launch", "launches"));
  replace("kernels", listKernels());
  byId("function").value = number;
}

/** Keeps the middle of the canvas where it is. */
function setZoom(next) {
  const ratio = Math.min(Math.max(next, 0.05), 3) / zoom;
  const x = canvas.scrollLeft + canvas.clientWidth / 2, y = canvas.scrollTop + canvas.clientHeight / 2;
  zoom *= ratio;
  fill(canvas.firstChild, { width: (drawing.width + 2 * MARGIN) * zoom, height: (drawing.height + 2 * MARGIN) * zoom }, []);
  canvas.scrollTo(x * ratio - canvas.clientWidth / 2, y * ratio - canvas.clientHeight / 2);
}
const zoomToFit = side => (canvas[side === "width" ? "clientWidth" : "clientHeight"] - 16) / (drawing[side] + 2 * MARGIN);

function render() {
  readState();
  const focused = document.activeElement?.getAttribute("href");
  const view = VIEWS[state.view][1](), key = `${state.function} ${state.view} ${view.key}`;
  const { scrollLeft, scrollTop } = canvas;
  drawing = view.drawing;
  const viewBox = `${-MARGIN} ${-MARGIN} ${drawing.width + 2 * MARGIN} ${drawing.height + 2 * MARGIN}`;
  replace("tabs", Object.entries(VIEWS).map(([name, [title]]) =>
    html("a", { href: linkTo({ ...state, view: name }), "aria-current": name === state.view && "page" }, title)));
  replace("controls", [view.controls].flat(2).map(control => control && html("span", {}, control)));
  replace("legend", view.legend);
  replace("details", describeChoice());
  replace("canvas", svg("svg", { viewBox }, drawing.element));
  for (const link of byId("kernels").querySelectorAll("a")) {
    const isCurrent = program.groups[link.dataset.group].kernel === program.groups[state.group].kernel;
    link.href = linkTo({ group: link.dataset.group });
    link.ariaCurrent = isCurrent ? "true" : null;
    if (isCurrent) byId("kernels").scrollTop += distanceOutside(link, byId("kernels"));
  }

  const isSame = key === drawnKey;
  drawnKey = key;
  setZoom(isSame ? zoom : Math.min(Math.max(zoomToFit("width"), 0.75), 1));
  canvas.scrollTo(isSame ? scrollLeft : 0, isSame ? scrollTop : 0);
  reveal(canvas.querySelector(".halo"), isSame);
  if (focused) document.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** How far to scroll down, or right, to have the element in the middle. 0 if it shows already. */
function distanceOutside(element, frame, [start, end] = ["top", "bottom"], always = false) {
  const own = element.getBoundingClientRect(), around = frame.getBoundingClientRect();
  if (!always && own[end] > around[start] + MARGIN && own[start] < around[end] - MARGIN) return 0;
  return Math.min((own[start] + own[end] - around[start] - around[end]) / 2, own[start] - around[start] - MARGIN);
}

function reveal(element, onlyIfHidden) {
  if (element)
    canvas.scrollBy(distanceOutside(element, canvas, ["left", "right"], !onlyIfHidden),
      distanceOutside(element, canvas, ["top", "bottom"], !onlyIfHidden));
}

/** As --explain-value does, but each search goes on from the value that is chosen. */
function find(event) {
  event.preventDefault();
  const wanted = byId("wanted").value.trim();
  const isNamed = name => !/^\d+$/.test(wanted) && (name === wanted || name === "%" + wanted);
  const found = [...program.values.keys()].filter(number => isNamed(program.values[number].name) ||
    placesOf(program.values[number]).some(place => String(place.line) === wanted || isNamed(place.name)));
  if (wanted && found.length > 0) {
    const value = found.find(number => number > state.value) ?? found[0];
    location.hash = linkTo({ group: groupOf(value), value, ops: state.view === "after" ? 1 : state.ops });
  } else if (wanted) {
    byId("wanted").setCustomValidity("No value of the graph has that name or line.");
    byId("wanted").reportValidity();
  }
}

document.title = `${data.title} · Luminal`;
replace("title", data.title);
replace("function", data.functions.map(({ name }, number) => html("option", { value: number }, `@${name}`)));
byId("function").hidden = data.functions.length < 2;
byId("function").onchange = event => (location.hash = `#function=${event.target.value}&view=${state.view}`);
byId("find").onsubmit = find;
byId("wanted").oninput = event => event.target.setCustomValidity("");
byId("smaller").onclick = () => setZoom(zoom / 1.25);
byId("larger").onclick = () => setZoom(zoom * 1.25);
byId("fit").onclick = () => setZoom(Math.min(zoomToFit("width"), zoomToFit("height"), 1));
canvas.ondragstart = event => event.preventDefault();
canvas.onpointerdown = () => (dragged = 0);
canvas.onpointermove = event => {
  // The canvas itself is the target over its scroll bars.
  if (event.pointerType !== "mouse" || event.buttons !== 1 || event.target === canvas) return;
  canvas.scrollBy(-event.movementX, -event.movementY);
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
};
canvas.onclick = event => {
  if (dragged > LEAST_DRAG) event.preventDefault();
  dragged = 0;
};
window.onhashchange = render;
render();
