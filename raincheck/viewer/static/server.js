// Requests to the viewer's server. Each names the run that this page shows, so that a server
// started again on other results refuses them.

const SILENT = "The viewer's server does not answer. Is `raincheck serve` still running?";
const POST = { method: "POST", headers: { "Content-Type": "application/json" }, body: "{}" };
let run = "";

const address = (path, query) => `api/${path}?${new URLSearchParams({ ...query, run })}`;

async function json(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new Error(SILENT);
  });
  if (reply.ok) return reply.json();
  throw new Error((await reply.json().catch(() => ({}))).detail ?? `The server said ${reply.status}.`);
}

export async function getOverview() {
  const overview = await json("api/overview");
  run = overview.run;
  return overview;
}

export const get = (path) => json(address(path));
export const post = (path, query) => json(address(path, query), POST);

export function picture(path, query) {
  return new Promise((resolve, reject) => {
    const image = Object.assign(new Image(), { draggable: false, src: address(path, query) });
    image.onload = () => resolve(image);
    image.onerror = () => reject(new Error(SILENT));
  });
}
