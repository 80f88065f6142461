// Streams one answer with the official Node client. Needs `npm install openai`.
//
// Usage: node stream.mjs "What is the capital of France?"

import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.OPENAI_BASE_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.OPENAI_API_KEY ?? "unused",
});
const stream = await client.chat.completions.create({
  model: (await client.models.list()).data[0].id,
  messages: [{ role: "user", content: process.argv[2] }],
  temperature: 0,
  stream: true,
});
for await (const { choices: [choice] } of stream) {
  process.stdout.write(choice.delta.content ?? "");
  if (choice.finish_reason) console.log(`\n[${choice.finish_reason}]`);
}
