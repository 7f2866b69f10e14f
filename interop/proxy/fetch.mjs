// Calls the service at the given base URL with Node's own fetch, and prints what came back.
const base = process.argv[2];
const text = async (path, options) => (await fetch(base + path, options)).text();

async function* pieces() {
  yield Buffer.from("one ");
  yield Buffer.from("two");
}

await text("/copy", { method: "PUT", body: pieces(), duplex: "half" });
console.log(
  JSON.stringify({
    text: await text("/text"),
    posted: await text("/echo?a=1", { method: "POST", body: "four" }),
  }),
);
