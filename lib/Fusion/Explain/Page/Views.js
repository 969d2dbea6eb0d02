
// The three drawings. Each shows a bounded part of the program, so a large one draws as fast.
// `program` and `state` are Page.js's.

const OPS_A_PAGE = 150, GROUPS_A_PAGE = 16, OPS_WHEN_ALL_OPEN = 60, MOST_CLASSES = 120;

const counted = (count, noun, plural = noun + "s") => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
const nameOf = value => value.name || value.op;
const placesOf = value => value.places.map(place => data.places[place]);
const lineOf = value => placesOf(value).map(place => place.line).join(" from ");
const isGiven = value => value.operands.length === 0 && ["argument", "constant"].includes(value.op);
const kernelOf = value => program.groups[value.groups[0]]?.kernel;

/** A number is written in the ops that use it, and not drawn. */
function describeOp(value) {
  const operands = value.operands.map(operand => program.values[operand]);
  const numbers = operands.filter(operand => operand.number).map(operand => operand.number);
  return value.number ?? [value.op, ...numbers].join(" ");
}

function valueBox(number, more = {}) {
  const value = program.values[number], given = isGiven(value);
  return {
    lines: [value.name ? `${value.name}${given ? "" : " = " + describeOp(value)}` : describeOp(value),
      value.type + (value.result ? " · result" : "")],
    kind: given ? "given" : value.storedBy !== undefined ? "stored" : "",
    kernel: given ? undefined : kernelOf(value),
    hint: placesOf(value)[0]?.at,
    link: linkToValue(number),
    selected: number === state.value,
    ...more,
  };
}
const elsewhere = { kind: "elsewhere", kernel: undefined };

/** The page of `items` that has `item`, and the links that turn it. */
function paginate(items, item, size, noun, linkTo) {
  const start = Math.floor(Math.max(items.findLastIndex(other => other <= item), 0) / size) * size;
  const shown = items.slice(start, start + size), end = start + shown.length;
  return {
    shown, key: start,
    controls: items.length > size && [
      `${noun} ${start + 1}–${end} of ${items.length}`,
      start > 0 && html("a", { href: linkTo(items[start - size]) }, "‹ Earlier"),
      end < items.length && html("a", { href: linkTo(items[end]) }, "Later ›")],
  };
}

/** The `ops`, with what they read. `describe` gives a value's box. */
function buildOps(ops, describe) {
  const graph = new GraphBuilder(), box = number => graph.box(number, () => describe(number));
  ops.forEach(box);
  for (const number of ops)
    for (const operand of program.values[number].operands)
      if (program.values[operand].isDrawn) graph.connect(box(operand), box(number));
  return graph;
}

function viewBefore() {
  const focus = state.value ?? program.groups[state.group]?.roots.at(-1) ?? 0;
  const anchor = program.ops.includes(focus) ? focus : program.values[focus]?.users[0] ?? 0;
  const page = paginate(program.ops, anchor, OPS_A_PAGE, "Ops", linkToValue), inside = new Set(page.shown);
  const describe = number => valueBox(number, {
    selected: number === focus, ...(inside.has(number) || isGiven(program.values[number]) ? {} : elsewhere),
  });
  const graph = buildOps(page.shown, describe);
  for (const number of page.shown) {
    const later = program.values[number].users.find(user => user > page.shown.at(-1));
    if (later !== undefined) graph.connect(graph.boxes.get(number), graph.box(later, () => describe(later)));
  }
  return {
    ...page, drawing: graph.draw(),
    legend: "The graph that the search was given, with calls inlined. An op has the colour of a kernel " +
      "that computes it, and a thick edge if it is stored. Click a value to choose it.",
  };
}

function groupBox(number, isOpen) {
  const group = program.groups[number], kernel = program.kernels[group.kernel];
  const ops = group.computed.filter(op => program.values[op].isOp);
  const turn = kernel.groups.length > 1 ? ` · run ${kernel.groups.indexOf(number) + 1} of ${kernel.groups.length}` : "";
  const shown = new Set(ops.slice(-2 * OPS_A_PAGE));
  const describe = op => valueBox(op, {
    link: linkTo({ group: number, value: op }),
    selected: op === state.value && number === state.group,
    ...(shown.has(op)
      ? { kernel: group.kernel, kind: group.roots.includes(op) ? "stored" : "" }
      : { kernel: undefined, kind: "given", lines: [nameOf(program.values[op]), program.values[op].type] }),
  });
  return {
    lines: [`Kernel ${group.kernel + 1}${turn}`,
      ...(isOpen ? [] : group.roots.map(root => `${nameOf(program.values[root])} : ${program.values[root].type}`)),
      counted(ops.length, "op") + " · " +
        (kernel.cycles === null ? "library call" : `${counted(Math.round(kernel.cycles), "modelled cycle")}`)],
    content: isOpen && shown.size > 0 ? buildOps([...shown], describe).draw() : undefined,
    kind: isOpen ? "group" : "", kernel: group.kernel, link: linkTo({ group: number }),
    selected: number === state.group && state.value === undefined,
  };
}

function viewAfter() {
  const page = paginate([...program.groups.keys()], state.group, GROUPS_A_PAGE, "Runs", group => linkTo({ group }));
  const allOpen = program.ops.length <= OPS_WHEN_ALL_OPEN, inside = new Set(page.shown);
  const isOpen = number => (state.ops ?? allOpen) && (allOpen || number === state.group);
  const graph = new GraphBuilder();
  const box = number => graph.box(`group ${number}`, () => ({
    ...groupBox(number, inside.has(number) && isOpen(number)), ...(inside.has(number) ? {} : elsewhere),
  }));
  page.shown.forEach(box);
  for (const number of page.shown) {
    const group = program.groups[number];
    for (const input of group.inputs) {
      const producer = program.values[input].storedBy;
      // An open group shows the arguments that it reads.
      if (producer !== undefined) graph.connect(box(producer), box(number));
      else if (!isOpen(number))
        graph.connect(graph.box(input, () => valueBox(input, { kernel: undefined })), box(number));
    }
    const later = group.roots.flatMap(root => program.values[root].readBy).find(other => !inside.has(other));
    if (later !== undefined) graph.connect(box(number), box(later));
  }
  const showsOps = isOpen(state.group);
  return {
    key: `${page.key} ${showsOps} ${showsOps && !allOpen && state.group}`, drawing: graph.draw(),
    controls: [page.controls, program.groups.length > 0 &&
      html("a", { href: linkTo({ ...state, ops: showsOps ? 0 : 1 }) }, showsOps ? "Hide ops" : "Show its ops")],
    legend: program.groups.length === 0 ? "This function needs no kernel." :
      "Each box is a run of a kernel, and each arrow between boxes a buffer. Click a kernel for its explanation.",
  };
}

/** The classes that hold the chosen value in the chosen group, or else those of its last root. */
function chosenClasses() {
  const group = program.groups[state.group], { classes, stores } = program.kernels[group.kernel].egraph;
  if (classes[state.class]) return [state.class];
  for (const wanted of [state.value, group.roots.at(-1)]) {
    const found = group.classes.filter(([value]) => value === wanted).map(([, number]) => number);
    if (found.length > 0) return found;
  }
  return stores;
}

const valuesOfClass = number =>
  program.groups[state.group].classes.filter(([, other]) => other === number).map(([value]) => value);

function describeNode(node) {
  const buffer = program.values[program.groups[state.group].buffers[node.buffer]];
  return buffer ? `${node.op} ${nameOf(buffer)}` : node.op;
}

/** Views share their operand's class, so its first value names it. */
function classBox(number, isOpen, selected) {
  const kernel = program.groups[state.group].kernel, eclass = program.kernels[kernel].egraph.classes[number];
  const values = valuesOfClass(number), value = values.includes(state.value) ? state.value : values[0];
  const link = linkTo({ group: state.group, class: number, value });
  const nodes = eclass.nodes.map(node => makeBox({
    lines: [describeNode(node), node.rule ?? node.detail], hint: node.detail, link,
    kind: node.extracted ? "node extracted" : "node", kernel,
  }));
  const title = [`c${number}`, value !== undefined && program.values[value].name].filter(part => part).join(" ");
  return isOpen
    ? { lines: [title, eclass.type], linesBelow: true, content: drawRow(nodes), nodes, kind: "class", link, selected }
    : { lines: [title, describeNode(eclass.nodes[0]) + (nodes.length > 1 ? `, ${nodes.length - 1} more` : "")], kind: "elsewhere", link };
}

function viewEGraph() {
  if (program.groups.length === 0) return viewAfter();
  const { classes, axes } = program.kernels[program.groups[state.group].kernel].egraph;
  const chosen = chosenClasses(), reach = state.reach ?? 2;
  const operandsOf = number => classes[number].nodes.flatMap(node => node.operands);
  const users = classes.map(() => []);
  classes.forEach((_, number) => operandsOf(number).forEach(operand => users[operand].push(number)));
  const steps = new Map(chosen.map(number => [number, 0]));
  for (const [number, step] of steps)
    for (const next of step < reach ? [...operandsOf(number), ...users[number]] : [])
      if (!steps.has(next) && steps.size < MOST_CLASSES) steps.set(next, step + 1);

  const graph = new GraphBuilder();
  const box = number => graph.box(number, () => classBox(number, steps.has(number), chosen.includes(number)));
  for (const number of [...steps.keys()].sort((a, b) => a - b)) {
    const own = box(number);
    classes[number].nodes.forEach((node, index) => {
      const inner = own.nodes[index];
      for (const operand of node.operands)
        graph.connect(box(operand), own, { inner, kind: node.extracted ? "" : "unused" });
    });
  }
  const change = (by, text) => html("a", { href: linkTo({ ...state, reach: reach + by }) }, text);
  return {
    key: `${state.group} ${chosen} ${reach}`, drawing: graph.draw(),
    controls: [`${steps.size} of ${counted(classes.length, "class", "classes")}`, reach > 0 && change(-1, "Fewer"),
      steps.size < Math.min(classes.length, MOST_CLASSES) && change(1, "More")],
    legend: "A dashed box is a class: its nodes all have one value. Those in colour were extracted, and a rule's " +
      "name marks what it added. Click a class to go there." + (axes.length > 0 ? ` Axes: ${axes.join(", ")}.` : ""),
  };
}
