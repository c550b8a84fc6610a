// Labels a text as it is typed, with the model folder that ?model= names.
const [progress, form, status, list] = ["progress", "form", "h2", "ol"].map((name) => document.querySelector(name));
const element = (name, properties) => Object.assign(document.createElement(name), properties);

// What is fetched before the service worker has taken over would be missing offline.
await navigator.serviceWorker.register("../offline.js");
if (!navigator.serviceWorker.controller) {
  (await navigator.serviceWorker.ready).active.postMessage("take over");
  await new Promise((resolve) => navigator.serviceWorker.addEventListener("controllerchange", resolve));
  await Promise.all([location.href, import.meta.url].map((url) => fetch(url)));
}

try {
  const { load } = await import("textclf");
  const folder = new URL(new URLSearchParams(location.search).get("model") ?? "model", location.href);
  if (folder.origin !== location.origin) throw new Error("This page opens only the models of its own site.");
  const onProgress = ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded });
  const model = await load(folder, { worker: true, onProgress });
  for (const name of ["text", ...(model.takesPairs ? ["pair"] : []), ...model.columns]) {
    const field = element("textarea", { name, dir: "auto", rows: name === "text" ? 4 : 1 });
    form.appendChild(element("label", { textContent: name })).append(field);
  }
  form.oninput = () => model.classify([Object.fromEntries(new FormData(form))], { topK: 5 }).then(show, showError);
  status.textContent = "Type a text.";
} catch (error) {
  showError(error);
}
progress.hidden = true;

function show([{ label, labels = label === null ? null : [label], top }]) {
  status.textContent = labels ? labels.join(", ") || "No label applies." : "Too unsure to answer.";
  const rows = top.map(({ label, score }) => {
    const row = element("li");
    row.append(
      element("bdi", { textContent: label }),
      element("meter", { value: score }),
      `${(100 * score).toFixed(1)}%`,
    );
    return row;
  });
  list.replaceChildren(...rows);
}

function showError({ message }) {
  status.textContent = message;
  list.replaceChildren();
}
