// Lines, zones and ignored areas. Here each is {kind, name, points}, in fractions of the picture.

import { caption, svg } from "./dom.js";

/** From the service's form, in which a shape is in pixels if any of its values exceeds 1. */
export function shapesOf({ lines, zones, ignore }, { width, height }) {
  const shape = (kind, name, values) => {
    const [across, down] = Math.max(...values) > 1 ? [width, height] : [1, 1];
    const points = values.flatMap((x, k) => (k % 2 ? [] : [[x / across, values[k + 1] / down]]));
    return { kind, name, points, values };
  };
  return [
    ...ignore.map((values) => shape("ignore", "", values)),
    ...Object.entries(zones).map(([name, values]) => shape("zones", name, values)),
    ...Object.entries(lines).map(([name, values]) => shape("lines", name, values)),
  ];
}

/** To the service's form. A shape that has not been moved keeps its `values` as they were given. */
export function regionsOf(shapes) {
  const rounded = (value) => Math.round(1e4 * Math.min(Math.max(value, 0), 1)) / 1e4;
  const flat = (shape) => shape.values ?? shape.points.flat().map(rounded);
  const ofKind = (kind) => shapes.filter((shape) => shape.kind === kind);
  const named = (kind) => Object.fromEntries(ofKind(kind).map((one) => [one.name, flat(one)]));
  return { lines: named("lines"), zones: named("zones"), ignore: ofKind("ignore").map(flat) };
}

export const onScreen = ([x, y], [width, height]) => [x * width, y * height];

export function drawShape({ kind, name, points }, size, hasHandles = false) {
  const corners = points.map((point) => onScreen(point, size));
  const group = svg("g", { class: kind });
  if (!corners.length) return group;
  const style = kind === "lines" ? "outline" : "outline area";
  group.append(svg("polygon", { class: style, points: corners.join(" ") }));
  if (kind === "lines" && corners.length === 2) group.append(...arrow(...corners, size));
  const [x, y] = corners.reduce((top, corner) => (corner[1] < top[1] ? corner : top));
  group.append(caption(kind === "ignore" ? "ignored" : name, [x + 10, y - 9], size));
  for (const [cx, cy] of hasHandles ? corners : []) {
    group.append(svg("circle", { class: "handle", cx, cy, r: 5.5 }));
  }
  return group;
}

/** "In" is to the right of someone who walks from the first point to the second. */
function arrow([x1, y1], [x2, y2], size) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  const [dx, dy] = [(x2 - x1) / length, (y2 - y1) / length];
  const at = (along, inward) => [
    (x1 + x2) / 2 + along * dx - inward * dy,
    (y1 + y2) / 2 + along * dy + inward * dx,
  ];
  const [x, y] = at(0, 25);
  const points = [at(-8, 0), at(0, 13), at(8, 0)].join(" ");
  return [svg("polygon", { class: "solid", points }), caption("in", [x - 6, y + 4], size)];
}
