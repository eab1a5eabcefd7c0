// Who is labelling. Each tab keeps its own name, and a new tab takes that of the last one used.

import { byId, choice, say } from "./dom.js";

const KEY = "curate.annotator";

const address = new URL(location);
let name = tidy(address.searchParams.get("annotator")) || sessionStorage.getItem(KEY) || localStorage.getItem(KEY);
while (!name) name = await askName("");

export const annotator = name;

keep();
for (const kind of ["focus", "pointerdown", "keydown"]) addEventListener(kind, keep);
// The name leaves the address, or whoever opened a copy of it would label as this person.
address.searchParams.delete("annotator");
history.replaceState(null, "", address);
say("who", annotator);

export async function rename() {
  name = (await askName(annotator)) || annotator;
  keep();
  if (name !== annotator) location.reload();
}

function keep() {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(KEY) !== name) storage.setItem(KEY, name);
  }
}

function tidy(text) {
  return [...(text ?? "").replace(/\p{Cc}|\p{Cs}/gu, " ").trim()].slice(0, 100).join("").trim();
}

async function askName(suggestion) {
  byId("name").value = suggestion;
  return (await choice("naming")) && tidy(byId("name").value);
}
