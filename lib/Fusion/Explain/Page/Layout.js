// A layered layout, top to bottom: rank the boxes, order each rank, and straighten the wires.
"use strict";

const RANK_GAP = 26, BOX_GAP = 18, WIRE_GAP = 9, SWEEPS = 8;

/** The boxes' nodes, sources first. A wire that closes a cycle has no say in the order. */
function sortNodes(nodes, wires) {
  for (const wire of wires) wire.from.node.out.push(wire.to.node);
  const seen = new Set(), finished = [];
  const visit = node => {
    if (seen.has(node)) return;
    seen.add(node);
    node.out.forEach(visit);
    finished.push(node);
  };
  nodes.forEach(visit);
  finished.reverse().forEach((node, index) => (node.order = index));
  for (const node of nodes) node.out = node.out.filter(user => user.order > node.order);
  return finished;
}

/** As early as it can be, and then as late as it can be where that shortens the wires. */
function rankNodes(sorted) {
  for (const node of sorted)
    for (const user of node.out) {
      user.rank = Math.max(user.rank, node.rank + 1);
      user.inputs++;
    }
  for (const node of [...sorted].reverse())
    if (node.out.length > 0 && node.out.length >= node.inputs)
      node.rank = Math.min(...node.out.map(user => user.rank)) - 1;
}

/** A long wire gets a node, a bend, in each rank that it passes. */
function buildRanks(nodes, wires) {
  const ranks = [];
  const add = node => (ranks[node.rank] ??= []).push(node);
  nodes.forEach(add);
  for (const wire of wires) {
    wire.bends = [];
    let last = wire.from.node;
    const link = next => {
      last.below.push(next);
      next.above.push(last);
      last = next;
    };
    for (let rank = last.rank + 1; rank < wire.to.node.rank; rank++) {
      const bend = { rank, width: 0, height: 0, above: [], below: [] };
      add(bend);
      link(bend);
      wire.bends.push(bend);
    }
    if (last.rank < wire.to.node.rank) link(wire.to.node);
  }
  return ranks.filter(rank => rank);
}

const mean = numbers => numbers.reduce((sum, number) => sum + number) / numbers.length;

function countCrossings(ranks) {
  let crossings = 0;
  for (const rank of ranks) {
    const ends = rank.flatMap(node => node.below.map(next => next.index).sort((a, b) => a - b));
    ends.forEach((end, i) => {
      for (let j = 0; j < i; j++) crossings += ends[j] > end;
    });
  }
  return crossings;
}

/** Sweeps down and up, sorting each rank by its neighbours, and keeps the best order seen. */
function orderRanks(ranks) {
  const number = rank => rank.forEach((node, index) => (node.index = index));
  ranks.forEach(number);
  let best, fewest = Infinity;
  for (let sweep = 0; sweep < SWEEPS && fewest > 0; sweep++) {
    const side = sweep % 2 ? "above" : "below";
    for (const rank of side === "above" ? ranks : [...ranks].reverse()) {
      const movable = rank.filter(node => node[side].length > 0);
      for (const node of movable) node.key = mean(node[side].map(other => other.index));
      movable.sort((a, b) => a.key - b.key);
      rank.forEach((node, index) => (rank[index] = node[side].length > 0 ? movable.shift() : node));
      number(rank);
    }
    const crossings = countCrossings(ranks);
    if (crossings < fewest) [best, fewest] = [ranks.map(rank => [...rank]), crossings];
  }
  return best;
}

/** Moves a rank's nodes as near to their neighbours as their order and widths allow. */
function settle(rank) {
  const runs = [];
  let offset = 0;
  rank.forEach((node, index) => {
    const before = rank[index - 1];
    if (before) offset += (before.width + node.width) / 2 + (before.width && node.width ? BOX_GAP : WIRE_GAP);
    node.offset = offset;
    const run = { nodes: [node], pull: (node.x - offset) / 100, weight: 1 / 100 };
    for (const other of [...node.above, ...node.below]) {
      const weight = node.width || other.width ? 1 : 6;
      run.pull += weight * (other.x - offset);
      run.weight += weight;
    }
    // Nodes that would overlap move as one.
    while (runs.length > 0 && runs.at(-1).pull / runs.at(-1).weight > run.pull / run.weight) {
      const last = runs.pop();
      run.nodes.push(...last.nodes);
      run.pull += last.pull;
      run.weight += last.weight;
    }
    runs.push(run);
  });
  for (const run of runs) for (const node of run.nodes) node.x = run.pull / run.weight + node.offset;
}

/**
 * Boxes have a `width` and a `height`, and get the `x` of their middle and the `y` of their top.
 * Wires have the boxes `from` and `to`, and get `bends`. Returns the size of the whole.
 */
function layOut(boxes, wires) {
  if (boxes.length === 0) return { width: 0, height: 0 };
  const nodes = boxes.map(box => (box.node = {
    width: box.width, height: box.height, rank: 0, inputs: 0, out: [], above: [], below: [],
  }));
  rankNodes(sortNodes(nodes, wires));
  const ranks = orderRanks(buildRanks(nodes, wires)), all = ranks.flat();
  for (const node of all) node.x = 0;
  for (let sweep = 0; sweep < 6 * SWEEPS; sweep++)
    (sweep % 2 ? ranks : [...ranks].reverse()).forEach(settle);

  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity);
  let y = 0, width = 0, gap = 0;
  for (const rank of ranks) {
    const height = Math.max(...rank.map(node => node.height));
    y += gap;
    gap = RANK_GAP;
    for (const node of rank) {
      Object.assign(node, { x: node.x - left, top: y, bottom: y + height });
      width = Math.max(width, node.x + node.width / 2);
      // Wires that go far sideways need room to turn.
      for (const next of node.below)
        gap = Math.max(gap, Math.min(Math.abs(next.x - left - node.x) / 6, 3 * RANK_GAP));
    }
    y += height;
  }
  for (const box of boxes) {
    box.x = box.node.x;
    box.y = (box.node.top + box.node.bottom - box.height) / 2;
  }
  return { width, height: y };
}
