// The gateway's job on the official TypeScript SDK's low-level server. It forwards with node:http, which costs
// less than fetch. Arguments: the port, the manifest's URL, the base of the tools' URLs.
import http from "node:http";
import { localhostHostValidation, localhostOriginValidation, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";

const [port, manifestUrl, base] = process.argv.slice(2);
const tools = (await (await fetch(manifestUrl)).json()).tools.map(({ _meta, ...tool }) => tool);
const jsonSchemaValidator = new AjvJsonSchemaValidator();
const validators = new Map(tools.map((tool) => [tool.name, jsonSchemaValidator.getValidator(tool.inputSchema)]));
const withOutput = tools.filter((tool) => tool.outputSchema);
const outputValidators = new Map(withOutput.map((tool) => [tool.name, jsonSchemaValidator.getValidator(tool.outputSchema)]));
const agent = new http.Agent({ keepAlive: true });

function read(stream) {
  return new Promise((resolve, reject) => {
    const chunks = [];
    stream.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
    stream.on("end", () => resolve(Buffer.concat(chunks).toString()));
  });
}

function post(url, body) {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", agent, timeout: 10000, headers: { "content-type": "application/json" } };
    const request = http.request(url, options, resolve).on("error", reject);
    request.on("timeout", () => request.destroy(new Error("timeout"))).end(body);
  });
}

async function callTool({ params: { name, arguments: args = {} } }) {
  const verdict = validators.get(name)(args);
  if (!verdict.valid) return { content: [{ type: "text", text: verdict.errorMessage }], isError: true };
  const reply = await post(`${base}/${name}`, JSON.stringify(args));
  const text = await read(reply);
  process.stderr.write(JSON.stringify({ tool: name, status: reply.statusCode }) + "\n");
  const result = { content: [{ type: "text", text }], isError: reply.statusCode >= 300 };
  if (outputValidators.has(name)) {
    result.structuredContent = JSON.parse(text);
    result.isError ||= !outputValidators.get(name)(result.structuredContent).valid;
  }
  return result;
}

function makeServer() {
  const server = new Server({ name: "peer", version: "1" }, { capabilities: { tools: {} }, jsonSchemaValidator });
  server.setRequestHandler("tools/list", () => ({ tools }));
  server.setRequestHandler("tools/call", callTool);
  return server;
}

const handle = toNodeHandler(createMcpHandler(makeServer, { responseMode: "json" }));
const guards = [localhostHostValidation(), localhostOriginValidation()];
http
  .createServer(async (request, response) => {
    if (guards.every((guard) => guard(request, response))) await handle(request, response, JSON.parse(await read(request)));
  })
  .listen(Number(port), "127.0.0.1");
