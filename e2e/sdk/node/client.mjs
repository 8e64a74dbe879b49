// Makes the calls that it reads, one line of JSON each, on the official Node
// SDKs with their default settings, and writes a line for each outcome. It is
// the twin of client_test.go.
import { createInterface } from "node:readline";

const model = (dialect) => `model-${dialect}`;
const settings = process.env.E2E_NO_RETRIES ? { maxRetries: 0 } : {};

// Each dialect yields the pieces of an answer's text. An SDK is loaded only if
// it is used, to keep a swarm's start short.
const dialects = {
  async *chat({ prompt, stream }) {
    const { OpenAI } = await import("openai");
    const messages = [{ role: "user", content: prompt }];
    const answer = await new OpenAI(settings).chat.completions.create({ model: model("chat"), messages, stream });
    if (!stream) return yield answer.choices[0].message.content;
    for await (const chunk of answer) yield chunk.choices?.[0]?.delta?.content;
  },

  async *responses({ prompt, stream }) {
    const { OpenAI } = await import("openai");
    const answer = await new OpenAI(settings).responses.create({ model: model("responses"), input: prompt, stream });
    if (!stream) return yield answer.output_text;
    for await (const event of answer) if (event.type === "response.output_text.delta") yield event.delta;
  },

  async *messages({ prompt, stream }) {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const messages = [{ role: "user", content: prompt }];
    const answer = await new Anthropic(settings).messages.create({ model: model("messages"), max_tokens: 100, messages, stream });
    if (!stream) return yield answer.content[0].text;
    for await (const event of answer) yield event.delta?.text;
  },

  async *gemini({ prompt, stream }) {
    const { GoogleGenAI } = await import("@google/genai");
    const { models } = new GoogleGenAI({});
    const request = { model: model("gemini"), contents: prompt };
    const chunks = stream ? await models.generateContentStream(request) : [await models.generateContent(request)];
    for await (const chunk of chunks) for (const part of chunk.candidates?.[0]?.content?.parts ?? []) yield part.text;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  const outcome = { text: "" };
  try {
    for await (const piece of dialects[call.dialect](call)) outcome.text += piece ?? "";
  } catch (error) {
    outcome.error = String(error);
  }
  console.log(JSON.stringify(outcome));
}
