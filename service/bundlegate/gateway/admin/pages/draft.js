// Keeps the typed arguments in this entry of the tab's history, so that a reload or going back restores them.
// The entry also gets the tool's own address, since a browser does not keep the answer to a form.
const form = document.getElementById("try");
const field = form.elements.arguments;
const address = `tools?${new URLSearchParams({ name: form.elements.name.value })}`;
const keep = () => history.replaceState({ typed: field.value }, "", address);
field.value = history.state?.typed ?? field.value;
field.addEventListener("input", keep);
form.addEventListener("submit", keep);
