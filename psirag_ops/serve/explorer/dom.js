// Building the page. Strings become text nodes and are never parsed as HTML.

export const byId = (id) => document.getElementById(id);

/** `element("p.muted", "text", child)`, with properties first if there are any. Null and false are left out. */
export function element(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  if (content[0]?.constructor === Object) Object.assign(made, content.shift());
  return fill(made, content);
}

export function fill(parent, content) {
  parent.replaceChildren(...content.flat(Infinity).filter(Boolean));
  return parent;
}

export const figure = (number) => number.toLocaleString("en");
export const count = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
