// Makes forms safe to send twice, to reload and to come back to. Every form also works without this.

// A refused post would stay in the browser's history, and be offered for sending again. The page that it came from takes its place.
if (document.getElementById("refusal") && document.referrer.startsWith(location.origin + "/")) history.replaceState(null, "", document.referrer);

// A second click, while the first is on its way, sends nothing. After a while it does, since the first may have been stopped.
const patience = 10000;
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < patience) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => (sentAt = -Infinity));

addEventListener("input", () => (document.body.dataset.typed = "true"));

// Some lists depend on another field, which names the button that fetches them.
for (const field of document.querySelectorAll("[data-refreshes]")) {
  const button = document.getElementById(field.dataset.refreshes);
  button.hidden = true;
  field.addEventListener("change", () => button.click());
}
