// Trying a photo. The service sends weak boxes too, so the slider needs no further request.

import { ask } from "./api.js";
import { $, Frame, caption, fillList, html, svg } from "./dom.js";

const MOST_ROWS = 100;
const card = $("#photo");
const slider = $("#thresh");
const frame = new Frame($(".frame", card), marks);
let photo, reply, isSliderMoved;

const kept = () => reply.result.detections.filter((one) => one.confidence > slider.valueAsNumber);
const colourOf = (found) => `rgb(${reply.colours[found.class_id]})`;
const percent = (found) => `${Math.round(100 * found.confidence)}%`;

function marks(size) {
  if (!reply) return [];
  const scale = size[0] / reply.result.width;
  const scaled = ([x, y]) => [x * scale, y * scale];
  const taken = [];
  const groups = kept().map((found) => {
    const [left, top, right, bottom] = found.box;
    const text = `${found.label} ${percent(found)}`;
    const place = freePlace(text, [left * scale, top * scale - 6], taken);
    const corners = found.corners ?? [[left, top], [right, top], [right, bottom], [left, bottom]];
    const pieces = (found.polygons ?? []).map((piece) => `M${piece.map(scaled).join("L")}Z`);
    const points = (found.keypoints ?? []).filter((point) => point[2] > 0.5).map(scaled);
    return svg(
      "g",
      { colour: colourOf(found) },
      svg("path", { class: "area", d: pieces.join("") }),
      svg("polygon", { class: "outline", points: corners.map(scaled).join(" ") }),
      ...points.map(([cx, cy]) => svg("circle", { class: "solid", cx, cy, r: 3 })),
      ...(place ? [caption(text, place, size)] : []),
    );
  });
  return groups.reverse(); // the strongest on top
}

/** A caption moves down from those that are `taken`, or is left out. The list still has it. */
function freePlace(text, [x, top], taken) {
  const end = x + 8 * text.length;
  const isFree = (y) => !taken.some((one) => Math.abs(one.y - y) < 15 && one.x < end && x < one.end);
  const y = [0, 20, 36].map((down) => Math.max(top, 16) + down).find(isFree);
  if (y) taken.push({ x, y, end });
  return y && [x, y];
}

function render() {
  const detections = kept();
  const rows = detections.slice(0, MOST_ROWS).map((found) =>
    html(
      "li",
      {},
      html("span", { class: "dot", colour: colourOf(found) }),
      html("span", { class: "name" }, found.label),
      html("span", { class: "figure" }, percent(found)),
    ),
  );
  if (detections.length > MOST_ROWS) {
    rows.push(html("li", { class: "quiet" }, `And ${detections.length - MOST_ROWS} more.`));
  }
  fillList($("#found"), rows, "Nothing is above the threshold.");
  $("#thresh-value").value = slider.valueAsNumber.toFixed(2);
  const json = JSON.stringify({ ...reply.result, detections }, null, 2);
  $("#json").textContent = json.replace(/\[\n[-\d\s.,e]+\]/g, (list) => list.replace(/\n */g, " "));
  frame.redraw();
}

async function search(file) {
  if (!file) return;
  const own = (photo = { file });
  card.classList.add("is-busy");
  $("#photo-error").textContent = "";
  const query = new URLSearchParams({ model: $("#model").value });
  const headers = { "Content-Type": "application/octet-stream" };
  const answer = await ask(`preview?${query}`, { method: "POST", body: file, headers }).catch(
    (error) => ({ error }),
  );
  if (own !== photo) return; // another photo has come meanwhile
  card.classList.remove("is-busy");
  $("#drop").hidden = !answer.error;
  $("#result").hidden = Boolean(answer.error);
  if (answer.error) {
    $("#photo-error").textContent = answer.error.message;
    return;
  }
  await frame.show(new Blob([Uint8Array.from(atob(answer.jpeg), (one) => one.charCodeAt(0))]));
  reply = answer;
  slider.min = Math.min(0.05, reply.thresh);
  if (!isSliderMoved) slider.value = reply.thresh;
  render();
  card.scrollIntoView({ block: "nearest" });
}

export function offerModels(names) {
  if (names.join() === [...$("#model").options].map((option) => option.value).join()) return;
  $("#model").replaceChildren(...names.map((name) => new Option(name, name)));
  $("#model").hidden = names.length < 2;
}

slider.oninput = () => {
  isSliderMoved = true;
  render();
};
$("#model").onchange = () => search(photo?.file);
$("#choose").onclick = () => $("#file").click();
$("#file").onchange = ({ target }) => {
  search(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
document.onpaste = (event) => search(event.clipboardData.files[0]);
document.ondragleave = () => card.classList.remove("is-target");
document.ondragover = (event) => {
  event.preventDefault();
  card.classList.add("is-target");
};
document.ondrop = (event) => {
  event.preventDefault();
  card.classList.remove("is-target");
  search(event.dataTransfer.files[0]);
};
