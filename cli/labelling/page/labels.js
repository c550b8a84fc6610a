// The list of labels: add, describe, rename and merge.

import { call, post, session } from "./api.js";
import { ask, button, counted, el, field, fill, focusUnlessTouch, folded, words } from "./dom.js";

export function labelsPage() {
  const filter = el("input", {
    type: "search",
    dir: "auto",
    "aria-label": "Filter the labels",
    placeholder: "Filter",
    oninput: draw,
  });
  const several = el("input", { type: "checkbox", onchange: allowSeveral });
  const list = el("ul.labels");

  function draw() {
    const shown = [...session.labels.values()].filter(({ name }) => folded(name).includes(folded(filter.value.trim())));
    several.checked = session.project.multi_label;
    fill(
      list,
      session.labels.size
        ? shown.map(row)
        : el("li.hint", {}, "There are no labels yet. Add some here, or type them as you label."),
    );
  }

  function row(label) {
    const about = el("span.name", {}, words(label.name), el("small", { dir: "auto" }, label.description));
    const texts = el("a", { href: `#search/words//${label.id}` }, counted(label.texts, "text"));
    const merging = session.labels.size > 1 && button("Merge", null, () => merge(label).then(refocus));
    return el(
      "li",
      {},
      about,
      el(
        "span.row",
        {},
        texts,
        button("Edit", null, () => edit(label).then(refocus)),
        merging,
      ),
    );
  }

  // The list has been drawn again, without the button that had the focus.
  const refocus = (changed) => changed && focusUnlessTouch(filter);

  async function allowSeveral() {
    await post("settings", { multi_label: several.checked }).finally(draw);
  }

  async function start() {
    await call("project");
    draw();
    focusUnlessTouch(filter);
  }

  const top = el(
    "div.row.search",
    {},
    filter,
    button("Add a label", null, () => edit(), "button.primary"),
  );
  return {
    node: el("div", {}, top, el("label.check", {}, several, "A text may have several labels, or none"), list),
    start,
    onLabels: draw,
  };
}

function edit(label) {
  const name = el("input", {
    name: "name",
    dir: "auto",
    required: true,
    maxlength: 200,
    autocomplete: "off",
    value: label?.name,
  });
  const description = el(
    "textarea",
    { name: "description", dir: "auto", rows: 4, maxlength: 20000 },
    label?.description,
  );
  return ask({
    title: label ? "Edit the label" : "Add a label",
    fields: [
      field("Name", name),
      field("Description", description, "People see it, and the model learns from each line."),
    ],
    action: "Save",
    submit: (values) => post(label ? `labels/${label.id}` : "labels", values),
  });
}

function merge(label) {
  const others = [...session.labels.values()].filter(({ id }) => id !== label.id);
  const options = others
    .toSorted((a, b) => a.name.localeCompare(b.name))
    .map(({ id, name }) => el("option", { value: id }, name));
  const into = el("select", { name: "into", required: true }, el("option", { value: "" }, "Choose a label"), options);
  return ask({
    title: ["Merge “", words(label.name), "”"],
    fields: field(
      "Into",
      into,
      `Its ${counted(label.texts, "text")} will get that label, for everyone. This cannot be undone here.`,
    ),
    action: "Merge",
    submit: (values) => post(`labels/${label.id}/merge`, { into: Number(values.into) }),
  });
}
