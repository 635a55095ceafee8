// Drawing a source's lines, zones and ignored areas on a still frame, with a mouse or a finger.

import { call } from "./api.js";
import { $, Frame, fillList, html } from "./dom.js";
import { drawShape, onScreen, regionsOf, shapesOf } from "./shapes.js";

const HINTS = {
  none: "Drag a point to move it. An object is where the middle of its box's lower edge is.",
  lines: "Mark the line's two ends, or drag from one to the other. Its arrow points in.",
  zones: "Mark each corner, and then the first one again.",
  ignore: "Mark each corner, and then the first one again. Nothing is reported in there.",
};
const SNAP = 0.015; // of the picture; a finger cannot quite reach its edge
const dialog = $("#editor");
const tools = dialog.querySelectorAll("[data-kind]");
const frame = new Frame($(".frame", dialog), (size) => [
  ...fixed.map((shape) => drawShape(shape, size)),
  ...[...shapes, ...(draft ? [draft] : [])].map((shape) => drawShape(shape, size, true)),
]);
let [shapes, fixed] = [[], []];
let path, draft, held; // `draft` is being drawn, and `held` is the point that the pointer holds

export async function edit(source, sourcePath, picture) {
  [shapes, fixed] = [shapesOf(source.shapes, source), shapesOf(source.fixed_shapes, source)];
  [path, draft, held] = [sourcePath, null, null];
  $("#editor-title").textContent = source.name;
  $("#editor-error").textContent = "";
  $("#kept").textContent = source.zones_file
    ? `Saving keeps these in ${source.zones_file}.`
    : "These last until the service stops. To keep them, start it with --zones FILE.";
  await frame.show(picture);
  dialog.showModal();
  render();
}

function render() {
  for (const tool of tools) tool.ariaPressed = tool.dataset.kind === draft?.kind;
  $("#hint").textContent = HINTS[draft?.kind ?? "none"];
  $("#drafting").hidden = !draft || draft.kind === "lines";
  $("#undo").disabled = !draft?.points.length;
  $("#finish").disabled = !isWhole(draft);
  fillList($("#shapes"), [...shapes.map(row), ...fixed.map(fixedRow)], "Nothing is drawn yet.");
  frame.redraw();
}

function row(shape) {
  const action = (text, change) => {
    const button = html("button", {}, text);
    button.onclick = () => {
      change();
      render();
    };
    return button;
  };
  const input = html("input", { class: "name", value: shape.name, maxlength: 100, "aria-label": "Name" });
  input.oninput = () => {
    shape.name = input.value.trim();
    frame.redraw();
  };
  const flip = () => {
    shape.points.reverse();
    shape.values &&= [...shape.values.slice(2), ...shape.values.slice(0, 2)];
  };
  return html(
    "li",
    {},
    html("span", { class: `dot ${shape.kind}` }),
    shape.kind === "ignore" ? html("span", { class: "name" }, "Ignored area") : input,
    ...(shape.kind === "lines" ? [action("Flip", flip)] : []),
    action("Remove", () => shapes.splice(shapes.indexOf(shape), 1)),
  );
}

const fixedRow = (shape) =>
  html(
    "li",
    {},
    html("span", { class: `dot ${shape.kind}` }),
    html("span", { class: "name" }, shape.name || "Ignored area"),
    html("span", { class: "figure" }, "set by an option"),
  );

const isWhole = (shape) => shape?.points.length >= (shape?.kind === "lines" ? 2 : 3);

function finish() {
  if (isWhole(draft)) shapes.push(draft);
  draft = null;
}

function freeName(kind) {
  const taken = new Set([...shapes, ...fixed].map((shape) => shape.name));
  for (let number = 1; ; number++) {
    const name = `${kind === "lines" ? "line" : "zone"} ${number}`;
    if (!taken.has(name)) return name;
  }
}

function pointOf(event) {
  const { left, top, width, height } = frame.layer.getBoundingClientRect();
  const snapped = (value) => (value < SNAP ? 0 : value > 1 - SNAP ? 1 : value);
  return [(event.clientX - left) / width, (event.clientY - top) / height].map(snapped);
}

/** In reaches: below 1, the pointer is on the point. */
function distance(event, point) {
  const [[x, y], [px, py]] = [pointOf(event), point].map((one) => onScreen(one, frame.size));
  return Math.hypot(x - px, y - py) / (event.pointerType === "touch" ? 22 : 12);
}

frame.layer.onpointerdown = (event) => {
  if (!event.isPrimary || event.button) return;
  frame.layer.setPointerCapture(event.pointerId);
  const [nearest] = (draft ? [draft] : shapes)
    .flatMap((shape) => shape.points.map((point, place) => ({ shape, place, far: distance(event, point) })))
    .filter(({ far }) => far < 1)
    .sort((one, other) => one.far - other.far);
  if (draft && nearest?.place === 0 && isWhole(draft)) finish();
  else if (nearest) held = nearest;
  else if (draft) held = { shape: draft, place: draft.points.push(pointOf(event)) - 1 };
  render();
};

frame.layer.onpointermove = (event) => {
  if (!held || !event.isPrimary) return;
  if (held.shape.kind === "lines" && held.shape.points.length === 1) {
    if (distance(event, held.shape.points[0]) < 1) return;
    held.place = 1; // dragging from a line's first end draws its second
  }
  held.shape.points[held.place] = pointOf(event);
  held.shape.values = null;
  frame.redraw();
};

frame.layer.onpointerup = frame.layer.onpointercancel = () => {
  if (draft?.kind === "lines" && isWhole(draft)) finish();
  held = null;
  render();
};

for (const tool of tools) {
  tool.onclick = () => {
    const { kind } = tool.dataset;
    const wasDrawing = draft?.kind === kind;
    finish();
    if (!wasDrawing) draft = { kind, name: kind === "ignore" ? "" : freeName(kind), points: [] };
    render();
  };
}
$("#undo").onclick = () => {
  draft.points.pop();
  render();
};
$("#finish").onclick = () => {
  finish();
  render();
};
$("#cancel").onclick = () => dialog.close();
$("#save").onclick = async () => {
  finish();
  render();
  try {
    const names = [...shapes, ...fixed].filter((one) => one.kind !== "ignore").map((one) => one.name);
    if (names.includes("") || new Set(names).size < names.length) {
      throw new Error("Each line and zone needs a name of its own.");
    }
    const headers = { "Content-Type": "application/json" };
    await call(`${path}/shapes`, { method: "PUT", headers, body: JSON.stringify(regionsOf(shapes)) });
    dialog.close();
  } catch (error) {
    $("#editor-error").textContent = error.message;
  }
};
