// Signing in, and asking the service how it is.

import { ask, pause, token } from "./api.js";
import { $ } from "./dom.js";
import { offerModels } from "./photo.js";
import { showSources } from "./sources.js";

const STATES = { ok: "Running", degraded: "A source is down", failing: "The device is failing" };

function showState(state) {
  $("#status").dataset.state = state;
  $("#status").textContent = STATES[state] ?? "The service does not answer";
}

/** Returns whether the service lets this browser in. Only then does it give details. */
async function refresh() {
  const health = await ask("health", { accepted: [503] });
  const isIn = Boolean(health.models);
  showState(health.status);
  $("main").hidden = !isIn;
  $("#sign-in").hidden = isIn;
  $("#sign-out").hidden = !(isIn && token.get());
  if (isIn) {
    const names = health.models.map((model) => model.name);
    $("#about").textContent = `${names.join(", ")} on ${health.device}`;
    offerModels(names);
    showSources(await ask("sources"));
  }
  return isIn;
}

$("#sign-in").onsubmit = async (event) => {
  event.preventDefault();
  token.set($("#token").value.trim());
  const isIn = await refresh().catch(() => false);
  $("#token").value = "";
  $("#sign-in-error").textContent = isIn ? "" : "The service did not accept that token.";
  if (!isIn) token.forget();
};

$("#sign-out").onclick = () => {
  token.forget();
  location.reload();
};

for (;;) {
  if (!document.hidden) await refresh().catch(() => showState("lost"));
  await pause(500);
}
