
// Elements, boxes and wires. The user's words only ever become text nodes.

const FIRST_LETTER = 7.3, SECOND_LETTER = 6.4, LINE = 14, PADDING = 10, MOST_LETTERS = 44;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined && value !== false) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const shorten = text => (text.length > MOST_LETTERS ? text.slice(0, MOST_LETTERS - 1) + "…" : text);
const hueOf = kernel => `--hue: ${(215 + 137.5 * kernel) % 360}`;

/**
 * A box of `lines`, above `content` if it has that: a drawing, which is a size and an `element`.
 * With `linesBelow` they are under it, out of the way of wires that end inside.
 * It may also have a `kind`, a `kernel` for its hue, a `link`, a `hint`, and be `selected`.
 */
function makeBox(box) {
  box.lines = box.lines.filter(line => line).map(shorten);
  const widths = box.lines.map((line, index) => line.length * (index ? SECOND_LETTER : FIRST_LETTER));
  box.width = Math.max(...widths, box.content?.width ?? 0) + 2 * PADDING;
  box.height = box.lines.length * LINE + PADDING + (box.content ? box.content.height + PADDING : 0);
  return box;
}

function drawBox(box) {
  const { width, height, content } = box, hued = box.kernel !== undefined;
  const linesTop = box.linesBelow ? content.height + PADDING : 0;
  const contentTop = content && (box.linesBelow ? PADDING : height - PADDING - content.height);
  const radius = box.kind === "given" ? Math.min(height / 2, 18) : 6;
  const frame = (kind, margin) => svg("rect", {
    class: kind, x: -width / 2 - margin, y: -margin, rx: radius + margin,
    width: width + 2 * margin, height: height + 2 * margin,
  });
  return svg("g", { transform: `translate(${box.x} ${box.y})` },
    box.selected && frame("halo", 4),
    svg(box.link ? "a" : "g",
      { href: box.link, class: `${box.kind ?? ""} ${hued ? "hued" : ""}`, style: hued && hueOf(box.kernel) },
      box.hint && svg("title", {}, box.hint),
      frame("box", 0),
      box.lines.map((line, index) =>
        svg("text", { class: index ? "second" : "first", y: linesTop + (index + 1) * LINE + 2 }, line))),
    content && svg("g", { transform: `translate(${-content.width / 2} ${contentTop})` }, content.element));
}

/** A wire ends on top of its box, or at its `port`: an offset from there. */
function drawWire(wire) {
  const { from, to } = wire, end = { x: to.x + wire.port.x, y: to.y + wire.port.y };
  let x = from.x, y = Math.max(from.y + from.height, from.node.bottom - 12);
  let path = `M${x} ${from.y + from.height}V${y}`;
  const curveTo = (nextX, nextY) => {
    const reach = nextY > y ? (nextY - y) / 2 : 70;
    path += `C${x} ${y + reach} ${nextX} ${nextY - reach} ${nextX} ${nextY}`;
  };
  for (const bend of wire.bends) {
    curveTo(bend.x, bend.top);
    [x, y] = [bend.x, bend.bottom];
    path += `V${y}`;
  }
  curveTo(end.x, Math.min(to.node.top, end.y - 6));
  const lit = from.selected || to.selected ? "lit" : "";
  return svg("g", {},
    svg("path", { class: `wire ${lit} ${wire.kind ?? ""}`, d: `${path}V${end.y - 5}` }),
    svg("path", { class: `tip ${lit}`, d: `M${end.x} ${end.y}l-3.5 -6h7z` }));
}

/** Spreads the wires that end at one place, in the order in which they arrive. */
function spreadPorts(wires) {
  const arriving = new Map();
  for (const wire of wires) {
    const target = wire.inner ?? wire.to;
    if (!arriving.has(target)) arriving.set(target, []);
    arriving.get(target).push(wire);
  }
  for (const [target, bundle] of arriving) {
    const source = wire => (wire.bends.at(-1) ?? wire.from).x;
    const step = Math.min(36, (target.width - PADDING) / bundle.length);
    bundle.sort((a, b) => source(a) - source(b)).forEach((wire, index) => {
      const { to, inner } = wire, x = (index - (bundle.length - 1) / 2) * step;
      wire.port = inner ? { x: x + inner.x - to.content.width / 2, y: PADDING } : { x, y: 0 };
    });
  }
}

function drawGraph(boxes, wires) {
  const size = layOut(boxes, wires);
  spreadPorts(wires);
  return { ...size, element: svg("g", {}, boxes.map(drawBox), wires.map(drawWire)) };
}

function drawRow(boxes) {
  let width = -PADDING;
  for (const box of boxes) {
    Object.assign(box, { x: width + PADDING + box.width / 2, y: 0 });
    width += PADDING + box.width;
  }
  const height = Math.max(...boxes.map(box => box.height));
  return { width, height, element: svg("g", {}, boxes.map(drawBox)) };
}

/** Collects a graph whose boxes are made when a wire first needs them. */
class GraphBuilder {
  boxes = new Map();
  wires = [];

  box(key, describe) {
    if (!this.boxes.has(key)) this.boxes.set(key, makeBox(describe()));
    return this.boxes.get(key);
  }
  connect(from, to, more = {}) {
    if (!this.wires.some(wire => wire.from === from && wire.to === to && wire.inner === more.inner))
      this.wires.push({ from, to, ...more });
  }
  draw() {
    return drawGraph([...this.boxes.values()], this.wires);
  }
}
