// Building the page. Children are appended as nodes or text, so that a name is never markup.

export const $ = (selector, within = document) => within.querySelector(selector);

function filled(element, { colour, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (colour) element.style.setProperty("--colour", colour);
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fillList(list, rows, ifNone) {
  list.replaceChildren(...(rows.length ? rows : [html("li", { class: "quiet" }, ifNone)]));
}

/** A picture with a layer for drawing, whose units are the screen's so that lines stay sharp. */
export class Frame {
  constructor(element, draw) {
    Object.assign(this, { element, draw, image: $("img", element), layer: $("svg", element) });
    new ResizeObserver(() => this.redraw()).observe(element);
  }

  async show(blob) {
    const earlier = this.image.src;
    const next = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
    await next.decode(); // before the swap, or the picture would flicker
    Object.assign(this.image, { src: next.src, hidden: false });
    this.element.style.setProperty("--ratio", next.naturalWidth / next.naturalHeight);
    URL.revokeObjectURL(earlier);
  }

  get size() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  redraw() {
    this.layer.replaceChildren(...(this.size[1] ? this.draw(this.size) : []));
  }
}

/** Text near a point, but within the picture. */
export function caption(text, [x, y], [width, height]) {
  const fitsOnTheRight = x + 7 * text.length < width || x < width / 2;
  const place = fitsOnTheRight ? { x: Math.max(x, 4) } : { x: width - 4, "text-anchor": "end" };
  return svg("text", { ...place, y: Math.min(Math.max(y, 16), height - 6) }, text);
}
