// Places a graph in rows, each node below all that it depends on.

const GAP = { x: 16, y: 40 };
const LANE_WIDTH = 6;
/** A longer edge gets no lane of its own between the boxes, since lanes would outnumber the nodes. */
const MAX_LANE_ROWS = 12;

/** @typedef {{row: number, x: number, width: number, above: Spot[], below: Spot[]}} Spot */

/** @typedef {{width: number, height: number}} Box */

/** @param {NodeRow[]} nodes @param {Box} box */
export function layout(nodes, box) {
  /** @type {Spot[][]} */
  const rows = [];
  const add = (/** @type {number} */ row, /** @type {number} */ width) => {
    /** @type {Spot} */
    const spot = { row, x: 0, width, above: [], below: [] };
    rows[row] ??= [];
    rows[row].push(spot);
    return spot;
  };
  const depth = depths(nodes);
  const spots = new Map(nodes.map(({ id }) => [id, add(depth.get(id) ?? 0, box.width)]));
  const edges = nodes.flatMap((node) =>
    node.depends_on.flatMap((parent) => {
      const [from, to] = [spots.get(parent), spots.get(node.id)];
      if (!from || !to) return [];
      const between = to.row - from.row - 1;
      const lanes = Array.from({ length: between > MAX_LANE_ROWS ? 0 : between }, (_, index) =>
        add(from.row + 1 + index, LANE_WIDTH),
      );
      let upper = from;
      for (const lower of [...lanes, to]) {
        upper.below.push(lower);
        lower.above.push(upper);
        upper = lower;
      }
      return [{ node, from, lanes, to }];
    }),
  );
  for (const row of rows) place(row, "above");
  for (const row of rows.toReversed()) place(row, "below");
  for (const row of rows) place(row, "above");
  const all = rows.flat();
  const left = all.reduce((least, spot) => Math.min(least, spot.x - spot.width / 2), Infinity);
  for (const spot of all) spot.x -= left;
  return {
    width: all.reduce((most, spot) => Math.max(most, spot.x + spot.width / 2), 0),
    height: rows.length * (box.height + GAP.y) - GAP.y,
    corners: new Map([...spots].map(([id, spot]) => [id, { x: spot.x - box.width / 2, y: top(spot, box) }])),
    edges: edges.map(({ node, from, lanes, to }) => ({ node, path: path(from, lanes, to, box) })),
  };
}

/** @param {NodeRow[]} nodes */
function depths(nodes) {
  const links = nodes.flatMap((node) => node.depends_on.map((parent) => ({ parent, node })));
  const children = Map.groupBy(links, ({ parent }) => parent);
  const unmet = new Map(nodes.map((node) => [node, node.depends_on.length]));
  /** @type {Map<string, number>} */
  const depth = new Map();
  const ready = nodes.filter((node) => node.depends_on.length === 0);
  for (const { id, depends_on } of ready) {
    depth.set(
      id,
      depends_on.reduce((most, parent) => Math.max(most, (depth.get(parent) ?? 0) + 1), 0),
    );
    for (const { node } of children.get(id) ?? []) {
      unmet.set(node, (unmet.get(node) ?? 0) - 1);
      if (unmet.get(node) === 0) ready.push(node);
    }
  }
  return depth;
}

/** Moves each towards the middle of its neighbours, as far as the others leave room. @param {Spot[]} row @param {"above" | "below"} side */
function place(row, side) {
  const mean = (/** @type {number[]} */ values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  for (const spot of row) if (spot[side].length > 0) spot.x = mean(spot[side].map(({ x }) => x));
  row.sort((a, b) => a.x - b.x);
  let [edge, pushed] = [-Infinity, 0];
  for (const spot of row) {
    const x = Math.max(spot.x, edge + GAP.x + spot.width / 2);
    pushed += x - spot.x;
    [spot.x, edge] = [x, x + spot.width / 2];
  }
  for (const spot of row) spot.x -= pushed / row.length;
}

/** @param {Spot} spot @param {Box} box */
function top(spot, box) {
  return spot.row * (box.height + GAP.y);
}

/** @param {Spot} from @param {Spot[]} lanes @param {Spot} to @param {Box} box */
function path(from, lanes, to, box) {
  let [upper, text] = [from, `M${from.x} ${top(from, box) + box.height}`];
  for (const lower of [...lanes, to]) {
    const middle = top(lower, box) - GAP.y / 2 - 3;
    text += `C${upper.x} ${middle} ${lower.x} ${middle} ${lower.x} ${top(lower, box) - 6}`;
    text += lower === to ? "v5m-4 -5l4 5l4 -5" : `v${box.height + 6}`;
    upper = lower;
  }
  return text;
}
