
// The list of kernels, and the words about what is chosen.

const totalCycles = kernel => (kernel.cycles ?? 0) * kernel.groups.length;
const topic = (title, ...body) => body.flat().some(part => part) && [html("h3", {}, title), body];
const paragraph = (...words) => html("p", {}, words);
const chips = items => items.length > 0 && html("div", { class: "chips" }, items);
const chip = (text, href, isCurrent) => html(href ? "a" : "span", { class: "chip", href, "aria-current": isCurrent && "true" }, text);
const valueChip = number => chip(nameOf(program.values[number]), linkToValue(number), number === state.value);

function listKernels() {
  const total = program.kernels.reduce((sum, kernel) => sum + totalCycles(kernel), 0);
  return [html("p", { class: "faint" }, "Kernels, and their share of the modelled cycles"),
    program.kernels.map((kernel, number) => {
      const share = total > 0 ? (100 * totalCycles(kernel)) / total : 0;
      const roots = program.groups[kernel.groups[0]].roots.map(root => program.values[root]);
      return html("a", { class: "hued", style: hueOf(number), "data-group": kernel.groups[0] },
        html("div", { class: "row" }, html("span", { class: "dot" }), html("b", {}, `Kernel ${number + 1}`),
          kernel.groups.length > 1 && html("span", { class: "faint" }, `×${kernel.groups.length}`),
          html("span", { class: "faint" }, kernel.cycles === null ? "library" : `${share.toFixed(1)}%`)),
        html("code", {}, roots.map(root => `${nameOf(root)} : ${root.type}`).join(", ")),
        html("div", { class: "bar" }, html("div", { style: `width: ${share}%` })));
    })];
}

function describeSource(value) {
  const [own, ...calls] = placesOf(value);
  return own && [html("p", { class: "faint" }, [own, ...calls].map(place => place.at).join(", from ")),
    own.text && html("code", { class: "excerpt" }, own.text)];
}

function describeValue(number) {
  const value = program.values[number];
  const groupChips = groups => chips(groups.map(group =>
    chip(`Kernel ${program.groups[group].kernel + 1}`, linkTo({ group, value: number }), group === state.group)));
  return html("section", {},
    html("h2", {}, nameOf(value), " ", html("code", { class: "faint" }, `${value.op} : ${value.type}`)),
    describeSource(value),
    state.view !== "egraph" && program.groups[state.group]?.classes.some(([other]) => other === number) &&
      paragraph(html("a", { href: linkTo({ ...state, view: "egraph" }) }, "Show the e-graph around it ›")),
    topic(value.storedBy === undefined ? "Never stored; computed in" : "Stored by",
      !isGiven(value) && groupChips(value.storedBy === undefined ? value.groups : [value.storedBy])),
    topic("Read by", groupChips(value.readBy)));
}

function describeClass(number) {
  const kernel = program.groups[state.group].kernel, eclass = program.kernels[kernel].egraph.classes[number];
  const operandLink = operand => html("a", { href: linkTo({ group: state.group, class: operand }) }, `c${operand}`);
  const isAbsent = state.value !== undefined && !valuesOfClass(number).includes(state.value);
  return html("section", { class: "hued", style: hueOf(kernel) },
    isAbsent && html("p", { class: "missed" }, "No e-graph has the chosen value, so this is a class that the kernel stores."),
    html("h2", {}, `Class c${number} `, html("code", { class: "faint" }, eclass.type)),
    eclass.nodes.map(node => html("p", { class: node.extracted ? "form extracted" : "form" },
      html("code", {}, describeNode(node), node.detail && ` ${node.detail}`,
        node.operands.map((operand, index) => [index ? ", " : " (", operandLink(operand)]), node.operands.length > 0 && ")"),
      html("br", {}),
      html("span", { class: "faint" }, node.extracted ? "Extracted. " : "",
        node.rule ? `Added by ${node.rule}.` : node.original ? "As the program has it." : "Part of what a rule added."))),
    topic("Holds", chips(valuesOfClass(number).map(valueChip))));
}

function describeKernel(number) {
  const group = program.groups[number], kernel = program.kernels[group.kernel];
  const concerns = value => program.groups[program.values[value]?.storedBy]?.kernel === group.kernel;
  const fusions = program.kernels.flatMap(other => other.missedFusions)
    .filter(fusion => concerns(fusion.value) || concerns(fusion.partner));
  const headOf = other => program.values[program.groups[other].roots.at(-1)];
  return html("section", { class: "hued", style: hueOf(group.kernel) },
    html("h2", {}, html("span", { class: "dot" }), ` Kernel ${group.kernel + 1} `,
      html("code", { class: "faint" }, kernel.entries.join(", "))),
    state.value === undefined && describeSource(headOf(number)),
    topic("Stores", chips(group.roots.map(valueChip))),
    topic("Rules that fired", chips(kernel.rules.map(rule => chip(rule))) || paragraph("None.")),
    topic(kernel.launches.length > 1 ? counted(kernel.launches.length, "launch", "launches") : "Schedule",
      kernel.launches.map((launch, index) => paragraph(kernel.launches.length > 1 && `${index + 1}. `, launch.schedule))),
    topic("Cost", paragraph(kernel.cost)),
    topic("Rules refused", kernel.refusedRules.map(refusal => html("p", { class: "missed" }, refusal))),
    topic("Tensor cores passed over", kernel.launches.flatMap(launch => launch.withoutTensorCores)
      .map(reason => html("p", { class: "missed" }, reason))),
    topic(kernel.groups.length > 1 ? "Fusions passed over, where each first arose" : "Fusions passed over", fusions.map(fusion =>
      html("p", { class: "missed" }, fusion.text, " ", html("a", { href: linkToValue(fusion.value) }, "Show")))),
    kernel.groups.length > 1 && topic(`Runs ${kernel.groups.length} times, at lines`,
      chips(kernel.groups.map(other => chip(lineOf(headOf(other)) || "?", linkTo({ group: other }), other === number)))));
}

function describeChoice() {
  const hasGroup = program.groups.length > 0;
  return [state.value !== undefined && describeValue(state.value),
    hasGroup && state.view === "egraph" && describeClass(chosenClasses()[0]),
    hasGroup && describeKernel(state.group)];
}
