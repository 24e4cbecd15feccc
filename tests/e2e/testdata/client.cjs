// A client on the official TypeScript SDK. It starts the server that its
// argument describes, sends each step, and prints all that happened as JSON.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const types = require("@modelcontextprotocol/sdk/types.js");

async function main({ command, args, env, steps }) {
  const seen = [];
  const client = new Client({ name: "test", version: "1" }, { capabilities: { sampling: {}, elicitation: { form: {} } } });
  client.setRequestHandler(types.CreateMessageRequestSchema, (request) => {
    seen.push({ sampling: request.params });
    return { model: "none", role: "assistant", content: { type: "text", text: "sampled" } };
  });
  client.setRequestHandler(types.ElicitRequestSchema, (request) => {
    seen.push({ elicitation: request.params });
    return { action: "accept", content: { name: "elicited" } };
  });
  // The SDK's own handler drops progress that arrives in one read with its result.
  client.setNotificationHandler(types.ProgressNotificationSchema, (note) => seen.push({ progress: note.params }));
  await client.connect(new StdioClientTransport({ command, args, env }));
  const results = [];
  for (const [method, params] of steps) {
    results.push(await client[method](params ?? undefined).catch((error) => ({ failed: error.message })));
  }
  await client.close();
  console.log(JSON.stringify({ results, seen }));
}

main(JSON.parse(process.argv[2]));
