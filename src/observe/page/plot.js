// A plot over time. Nothing is drawn where nothing is known.

/**
 * @typedef {{time: number, value: number | null, troubled: boolean}} Point
 * @typedef {{top: (highest: number) => number, label: (value: number) => string}} Scale
 */

/** @param {number} value */
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * ([1, 2, 4, 6, 8].find((step) => step * decade >= value) ?? 10);
}

/** Each has a floor, so that noise does not fill the plot. @satisfies {Record<string, Scale>} */
const SCALES = {
  rate: { top: (highest) => roundUp(Math.max(10, highest)), label: brief },
  bytes: { top: (highest) => 2 ** Math.ceil(Math.log2(Math.max(2 ** 20, highest))), label: bytes },
  seconds: {
    top(highest) {
      const unit = [86400, 3600, 60].find((size) => highest > 2 * size) ?? 1;
      return unit * roundUp(Math.max(10, highest) / unit);
    },
    label: duration,
  },
};

/**
 * @param {SVGSVGElement} svg
 * @param {Point[]} points
 * @param {Scale} scale
 * @param {number} now
 */
function plot(svg, points, scale, now) {
  /** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => void} */
  const draw = (tag, attributes, text = "") => {
    const shape = document.createElementNS(svg.namespaceURI, tag);
    Object.entries(attributes).forEach(([name, value]) => shape.setAttribute(name, String(value)));
    shape.textContent = text;
    svg.append(shape);
  };
  const [left, right, ceiling, floor] = [56, svg.clientWidth - 2, 18, svg.clientHeight - 20];
  const known = (now - (points[0]?.time ?? now)) / 1000;
  const span = [60, 120, 300].find((seconds) => seconds >= known) ?? 600;
  const top = scale.top(Math.max(0, ...points.map((point) => point.value ?? 0)));
  /** @param {number} time */
  const x = (time) => Math.max(left, right - ((right - left) * (now - time)) / 1000 / span);
  /** @param {number} value */
  const y = (value) => floor - ((floor - ceiling) * value) / top;

  svg.replaceChildren();
  for (const value of [0, top / 2, top]) {
    draw("path", { class: "rule", d: `M${left},${y(value)}H${right}` });
    draw("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, scale.label(value));
  }
  draw("text", { x: left, y: floor + 16 }, `${span / 60} min ago`);
  draw("text", { x: right, y: floor + 16, "text-anchor": "end" }, "now");

  let [curve, area, unwell] = ["", "", ""];
  points.forEach(({ time, value, troubled }, index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (troubled) unwell += `M${x(time)},${ceiling}H${x(after?.time ?? now)}V${floor}H${x(time)}Z`;
    if (value === null) return;
    const [place, begins] = [`${x(time)},${y(value)}`, (before?.value ?? null) === null];
    curve += `${begins ? `M${place}` : ""}L${place}`;
    area += `${begins ? `M${x(time)},${floor}` : ""}L${place}`;
    if ((after?.value ?? null) === null) area += `V${floor}Z`;
  });
  draw("path", { class: "unwell", d: unwell });
  draw("path", { class: "area", d: area });
  draw("path", { class: "curve", d: curve });
}
