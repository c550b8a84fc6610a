// Builds the page from nodes. Whatever a user wrote becomes a text node, and never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `el("p.hint", {title, onclick}, ...children)`. Attributes and children that are null or false are left out. */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
}

/** A user's words, which keep their own direction among ours. A line may break after an underscore. */
export const words = (text) =>
  el(
    "bdi",
    {},
    text.split(/(?<=_)/).map((part) => [part, el("wbr")]),
  );
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ");

export function button(text, key, onclick, selector = "button") {
  return el(selector, { type: "button", onclick }, key && el("kbd", { "aria-hidden": "true" }, key), text);
}

export function table(headings, rows) {
  const cells = (tag, row) =>
    el(
      "tr",
      {},
      row.map((cell) => el(tag, {}, cell)),
    );
  const body = el(
    "tbody",
    {},
    rows.map((row) => cells("td", row)),
  );
  return el("div.scroll", { tabindex: 0 }, el("table", {}, el("thead", {}, cells("th", headings)), body));
}

/** On a phone, the focus would bring up a keyboard over the text. */
export function focusUnlessTouch(node) {
  if (!matchMedia("(pointer: coarse)").matches) node.focus({ preventScroll: true });
}

/**
 * Shows a form over the page. `submit` gets the fields' values by name; if it throws, the form stays with the message.
 * With `isRequired` there is no other way out.
 */
export function ask({ title, fields, action, submit = () => {}, isRequired = false }) {
  return new Promise((resolve) => {
    const problem = el("p.problem", { role: "alert" });
    const cancel = !isRequired && button("Cancel", null, () => dialog.close());
    const buttons = el("div.row.end", {}, cancel, el("button.primary", {}, action));
    const form = el("form", { onsubmit }, el("h2", { id: "question" }, title), fields, problem, buttons);
    const dialog = el("dialog", { "aria-labelledby": "question", onclose }, form);

    async function onsubmit(event) {
      event.preventDefault();
      try {
        await submit(Object.fromEntries(new FormData(form)));
        dialog.close("submitted");
      } catch (error) {
        problem.textContent = error.message;
      }
    }

    function onclose() {
      if (isRequired && !dialog.returnValue) return dialog.showModal();
      dialog.remove();
      resolve(Boolean(dialog.returnValue));
    }

    document.body.append(dialog);
    dialog.showModal();
  });
}

export const field = (name, control, hint) => el("label.field", {}, name, control, hint && el("small", {}, hint));
