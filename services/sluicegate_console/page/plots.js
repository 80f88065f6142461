// Building elements, and the two plots. Every string becomes a text node, so none is ever markup.

const WIDTH = 560, HEIGHT = 170, LEFT = 36, TOP = 8, BOTTOM = 148;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat());
  return node;
}

export const h = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const s = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function frame(label, [low, high], [first, last], draw, legend) {
  const y = (value) => BOTTOM - ((value - low) / (high - low)) * (BOTTOM - TOP);
  const ticks = [...new Set([low, 0, high])].map((value) => [
    s("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value), class: value ? "" : "zero" }),
    s("text", { x: LEFT - 5, y: y(value) + 4, "text-anchor": "end" }, String(value)),
  ]);
  return h("div", {},
    s("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
      ticks.flat(), draw(y),
      s("text", { x: LEFT, y: HEIGHT - 4 }, first),
      s("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, last)),
    h("p", { class: "legend" },
      Object.entries(legend).map(([kind, text]) => h("span", {}, h("b", { class: kind }, "■ "), text))));
}

export function ratesPlot(buckets) {
  const total = (field) => buckets.reduce((sum, bucket) => sum + bucket[field], 0);
  const share = (field) => `${field} ${((100 * total(field)) / (total("exchanges") || 1)).toFixed(1)}%`;
  const clock = (bucket) => new Date(bucket.time * 1000).toLocaleTimeString();
  const kinds = { all: "exchanges", escalated: "escalated", blocked: "blocked", errors: "errors" };
  const step = (WIDTH - LEFT) / buckets.length;
  const bars = (y) => buckets.map((bucket, n) => s("g", {},
    s("title", {}, `${clock(bucket)}: ${Object.values(kinds).map((k) => `${bucket[k]} ${k}`).join(", ")}`),
    Object.entries(kinds).map(([kind, field]) => s("rect", {
      class: kind, x: LEFT + n * step, width: step - 1, y: y(bucket[field]), height: y(0) - y(bucket[field]),
    }))));
  const top = Math.max(1, ...buckets.map((bucket) => bucket.exchanges));
  return frame("Exchanges over time", [0, top], [clock(buckets[0]), clock(buckets.at(-1))], bars, {
    all: `${total("exchanges").toLocaleString()} in all`,
    escalated: share("escalated"), blocked: share("blocked"), errors: share("errors"),
  });
}

export function curvePlot({ stride, screen, fused }) {
  const values = [...screen, ...Object.values(fused), -1, 1];
  const range = [Math.floor(Math.min(...values)), Math.ceil(Math.max(...values))];
  const x = (n) => LEFT + ((Number(n) + 0.5) / screen.length) * (WIDTH - LEFT);
  const marks = (y) => [
    s("polyline", { class: "screen", points: screen.map((value, n) => `${x(n)},${y(value)}`).join(" ") }),
    ...screen.map((value, n) => s("circle", { class: "screen", cx: x(n), cy: y(value), r: 1.5 })),
    ...Object.entries(fused).map(([n, value]) => s("circle", { class: "fused", cx: x(n), cy: y(value), r: 4.5 },
      s("title", {}, value.toFixed(2)))),
  ];
  return frame("Scores along the answer", range, ["token 1", String(stride * screen.length)], marks, {
    screen: "screen: escalates at 0", fused: "fused at a checkpoint: blocks at 0",
  });
}
