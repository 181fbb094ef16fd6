// Streams an answer, cancels another, and reads a typed error.
// Usage: npm install && node client.js [ADDRESS]

import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const proto = fileURLToPath(new URL("../../proto/edge0.proto", import.meta.url));
const definition = protoLoader.loadSync(proto, { enums: String, defaults: true, oneofs: true });
const { Edge0 } = grpc.loadPackageDefinition(definition).edge0.v1;

const client = new Edge0(process.argv[2] ?? "localhost:50051", grpc.credentials.createInsecure());
const cancel = promisify(client.cancel.bind(client));

/** Runs one turn, calling `onText(text, cancelToken)` for each piece of the answer. */
async function generate(content, overrides, onText) {
  const input = { messages: [{ role: "ROLE_USER", content }] };
  let cancelToken, result;
  for await (const response of client.generate({ input, overrides, wait: true })) {
    if (response.started) cancelToken = response.started.cancelToken;
    if (response.event?.kind === "OUTPUT_KIND_ANSWER") await onText(response.event.text, cancelToken);
    if (response.result) result = response.result.value;
  }
  return result;
}

const answer = await generate("Why is the sky blue?", { maxTokens: 64 }, (text) => {
  process.stdout.write(text);
});
console.log(`\nstreamed: ${answer.stopReason}`);

const endless = { ignoreEndOfGeneration: true };
const stopped = await generate("Count.", endless, (_, cancelToken) => cancel({ cancelToken }));
console.log(`cancelled: ${stopped.stopReason}`);

try {
  await generate("Hello.", { temperature: -1 }, () => {});
} catch (status) {
  const [trailer] = status.metadata.get("edge0-error-bin");
  if (!trailer) throw status; // the transport's failure, not edge0's refusal
  const error = definition["edge0.v1.Error"].deserialize(trailer);
  console.log(`refused: ${error.category} in ${error.field}: ${error.message}`);
}

client.close();
