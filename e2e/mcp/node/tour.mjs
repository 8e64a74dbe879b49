// Takes an official client through all that a reference server offers, and prints
// what it saw, a step to a line.
//
//   node tour.mjs (v1 | v2) (everything | filesystem) (URL | COMMAND...)
const [generation, tour, ...target] = process.argv.slice(2);
const v1 = generation === "v1";
const from = (path) => import(`@modelcontextprotocol/${path}`);
const { Client } = await from(v1 ? "sdk/client/index.js" : "client");
const { StdioClientTransport } = await from(v1 ? "sdk/client/stdio.js" : "client/stdio");
const { StreamableHTTPClientTransport } = await from(v1 ? "sdk/client/streamableHttp.js" : "client");
const schemas = await from("sdk/types.js");

const client = new Client(
  { name: "tour", version: "1" },
  { capabilities: { roots: { listChanged: true }, sampling: {}, elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } },
);
const onRequest = (schema, handler) => client.setRequestHandler(v1 ? schema : schema.shape.method.value, handler);
const next = (schema) =>
  new Promise((resolve) => client.setNotificationHandler(v1 ? schema : schema.shape.method.value, resolve));
const call = (name, args = {}, options) =>
  v1 ? client.callTool({ name, arguments: args }, undefined, options) : client.callTool({ name, arguments: args }, options);

onRequest(schemas.ListRootsRequestSchema, () => ({ roots: [{ uri: `file://${process.cwd()}`, name: "here" }] }));
onRequest(schemas.ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
onRequest(schemas.CreateMessageRequestSchema, ({ params }) => ({
  role: "assistant",
  model: "m",
  content: { type: "text", text: `you said ${params.messages[0].content.text}` },
}));
client.onerror = (error) => console.error("client:", error.message);

async function step(name, action) {
  const seen = await action().catch((error) => ({ failed: error.message, code: error.code }));
  console.log(name, JSON.stringify(seen));
}

async function everything() {
  await step("echo", () => call("echo", { message: "<é> \u2028 429 Too Many Requests" }));
  await step("sum", () => call("get-sum", { a: 1.5, b: 2 }));
  await step("image", () => call("get-tiny-image"));
  await step("structured", () => call("get-structured-content", { location: "Chicago" }));
  await step("annotated", () => call("get-annotated-message", { messageType: "error", includeImage: true }));
  await step("links", () => call("get-resource-links", { count: 2 }));
  await step("sampling", () => call("trigger-sampling-request", { prompt: "hello" }));
  await step("elicitation", () => call("trigger-elicitation-request"));
  await step("roots", () => call("get-roots-list"));
  await step("progress", async () => {
    const heard = [];
    const result = await call("trigger-long-running-operation", { duration: 1, steps: 4 }, { onprogress: (p) => heard.push(p) });
    return [heard[0], result]; // The client drops those that come in one read with the result.
  });
  await step("cancel", () => {
    const abort = new AbortController();
    return call("trigger-long-running-operation", { duration: 1, steps: 4 }, { signal: abort.signal, onprogress: () => abort.abort("enough") });
  });
  await step("prompts", () => client.listPrompts());
  await step("prompt", () => client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }));
  await step("no prompt", () => client.getPrompt({ name: "none" }));
  await step("complete", () =>
    client.complete({ ref: { type: "ref/prompt", name: "completable-prompt" }, argument: { name: "department", value: "E" } }),
  );
  await step("templates", () => client.listResourceTemplates());
  await step("resources", () => client.listResources());
  const { uri } = (await client.listResources()).resources[0];
  await step("resource", () => client.readResource({ uri }));
  await step("level", () => client.setLoggingLevel("error"));
  await step("updates", async () => {
    const update = next(schemas.ResourceUpdatedNotificationSchema);
    await client.subscribeResource({ uri });
    await call("toggle-subscriber-updates");
    const heard = await update;
    await call("toggle-subscriber-updates");
    return heard;
  });
  if (v1) {
    await step("task", async () => {
      let last;
      for await (last of client.experimental.tasks.callToolStream({ name: "simulate-research-query", arguments: { topic: "weirs" } }));
      return last.result.content;
    });
  }
}

async function filesystem() {
  await step("mkdir", () => call("create_directory", { path: "notes" }));
  await step("write", () => call("write_file", { path: "notes/a.txt", content: "rate limit exceeded\n" }));
  await step("edit", () => call("edit_file", { path: "notes/a.txt", edits: [{ oldText: "exceeded", newText: "hit" }] }));
  await step("bad edit", () => call("edit_file", { path: "notes/a.txt", edits: [{ oldText: "503 Service Unavailable", newText: "" }] }));
  await step("move", () => call("move_file", { source: "notes/a.txt", destination: "notes/b.txt" }));
  await step("read", () => call("read_text_file", { path: "notes/b.txt" }));
  await step("tree", () => call("directory_tree", { path: "." }));
  await step("outside", () => call("read_text_file", { path: "../bad gateway" }));
  for (let i = 0; i < 8; i++) {
    await step("missing", () => call("read_text_file", { path: "service unavailable" }));
  }
  await step("large", async () => {
    const content = "weir ".repeat(400_000);
    await call("write_file", { path: "large.txt", content });
    return (await call("read_text_file", { path: "large.txt" })).content[0].text === content;
  });
}

await client.connect(
  target[0].startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(target[0]))
    : new StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env }),
);
await step("server", async () => [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()]);
await step("ping", () => client.ping());
await step("tools", () => client.listTools());
await step("no tool", () => call("none"));
await step("bad arguments", () => call(tour === "everything" ? "get-sum" : "write_file", { a: "x" }));
await { everything, filesystem }[tour]();
await client.close();
