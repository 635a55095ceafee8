// A card for each source. Frames are fetched one by one: an <img> stream could not carry the
// token, and would hold one of the browser's six connections for each camera.

import { call, pause } from "./api.js";
import { $, Frame, fillList, html } from "./dom.js";
import { edit } from "./editor.js";
import { drawShape, shapesOf } from "./shapes.js";

const FRAME_PAUSE = 60; // milliseconds
const STATES = {
  connecting: "Connecting",
  live: "Live",
  playing: "Playing",
  away: "No signal",
  ended: "Ended",
  failed: "Failed",
};
let cards = [];

export function showSources({ sources, zones_file }) {
  const names = (list) => JSON.stringify(list.map((source) => source.name));
  if (names(sources) !== names(cards.map((card) => card.source))) {
    cards = sources.map((source) => new Card(source));
    $("#sources").replaceChildren(...cards.map((card) => card.element));
  }
  cards.forEach((card, place) => card.update({ ...sources[place], zones_file }));
}

class Card {
  constructor(source) {
    this.source = source;
    this.path = `sources/${source.id}`;
    this.element = $("#source").content.firstElementChild.cloneNode(true);
    this.frame = new Frame(this.part(".frame"), (size) => this.shapes().map((one) => drawShape(one, size)));
    this.part("h2").textContent = source.name;
    this.part(".edit").onclick = () => edit(this.source, this.path, this.picture);
    this.part(".replay").onclick = () => call(`${this.path}/replay`, { method: "POST" }).catch(() => {});
    new IntersectionObserver((seen) => (this.isInView = seen.at(-1).isIntersecting)).observe(this.element);
    this.play();
  }

  part(selector) {
    return $(selector, this.element);
  }

  shapes() {
    const { shapes, fixed_shapes, width } = this.source;
    return width ? [shapes, fixed_shapes].flatMap((one) => shapesOf(one, this.source)) : [];
  }

  update(source) {
    if (JSON.stringify(source) === this.shown) return; // so that text stays selected
    [this.source, this.shown] = [source, JSON.stringify(source)];
    this.part(".state").dataset.state = source.state;
    this.part(".state").textContent = STATES[source.state];
    this.part(".error").textContent = source.error ?? "";
    this.part(".replay").hidden = !source.can_replay;
    this.element.classList.toggle("is-stale", ["away", "failed"].includes(source.state));
    const counts = Object.entries(source.counts).map(countRow);
    fillList(this.part(".counts"), counts, "Draw a line or a zone to count what passes.");
    fillList(this.part(".events"), source.events.map(eventRow).reverse(), "There are none yet.");
    this.frame.redraw();
  }

  async play() {
    do {
      const isSeen = this.isInView && !document.hidden && !$("#editor").open;
      const isWanted = isSeen || !this.picture; // the first frame gives the card its height
      const isNew = isWanted && (await this.fetchFrame().catch(() => false));
      await pause(isNew || ["live", "playing"].includes(this.source.state) ? FRAME_PAUSE : 500);
    } while (this.element.isConnected);
  }

  async fetchFrame() {
    if (!this.source.width) return false;
    const headers = { "If-None-Match": this.tag ?? '""' };
    const response = await call(`${this.path}/frame.jpg?shapes=0`, { headers, accepted: [304] });
    if (response.status === 304) return false;
    this.tag = response.headers.get("ETag");
    await this.frame.show((this.picture = await response.blob()));
    this.part(".edit").disabled = false;
    return true;
  }
}

function countRow([name, counts]) {
  const kinds = "in" in counts ? ["in", "out"] : ["inside", "entered"];
  return html(
    "li",
    {},
    html("span", { class: `dot ${"in" in counts ? "lines" : "zones"}` }),
    html("span", { class: "name" }, name),
    ...kinds.map((kind) => html("span", { class: "figure" }, html("b", {}, counts[kind]), ` ${kind}`)),
  );
}

function eventRow({ event, name, direction, duration, label, track_id, timestamp, time, frame }) {
  const what = {
    cross: `went ${direction} at ${name}`,
    enter: `entered ${name}`,
    leave: `left ${name} after ${duration?.toFixed(1)} s`,
  }[event];
  const clock = `${Math.floor(time / 60)}:${String(Math.floor(time % 60)).padStart(2, "0")}`;
  const inFile = time === null ? `frame ${frame}` : clock;
  return html(
    "li",
    {},
    html("span", { class: "name" }, `${label} #${track_id} ${what}`),
    html("time", {}, timestamp ? new Date(timestamp).toLocaleTimeString() : inFile),
  );
}
