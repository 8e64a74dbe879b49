// Streams a conversation in the dialect that its argument names, until the model
// calls no tool, and prints the last answer. It uses the SDKs' own helpers, which
// check the order of events, and sends back all that they gathered.
const model = "model-first";
const prompt = "Look up some words.";
const name = "look_up";
const schema = { type: "object", properties: { word: { type: "string" } } };
const capitals = ({ word }) => word.toUpperCase();

const dialects = {
  async chat() {
    const { OpenAI } = await import("openai");
    const tool = { name, parameters: schema, parse: JSON.parse, function: capitals };
    const messages = [{ role: "user", content: prompt }];
    return new OpenAI().chat.completions.runTools({ model, messages, stream: true, tools: [{ type: "function", function: tool }] }).finalContent();
  },

  async responses() {
    const { OpenAI } = await import("openai");
    const input = [{ role: "user", content: prompt }];
    const tools = [{ type: "function", name, parameters: schema, strict: false }];
    for (;;) {
      const { output } = await new OpenAI().responses.stream({ model, input, tools, store: false }).finalResponse();
      const calls = output.filter((item) => item.type === "function_call");
      if (!calls.length) return output.at(-1).content[0].text;
      input.push(...output, ...calls.map((c) => ({ type: "function_call_output", call_id: c.call_id, output: capitals(JSON.parse(c.arguments)) })));
    }
  },

  async messages() {
    const { Anthropic } = await import("@anthropic-ai/sdk");
    const messages = [{ role: "user", content: prompt }];
    for (;;) {
      const request = { model, max_tokens: 100, messages, tools: [{ name, input_schema: schema }] };
      const { content, stop_reason } = await new Anthropic().messages.stream(request).finalMessage();
      if (stop_reason !== "tool_use") return content.at(-1).text;
      const results = content.filter((b) => b.type === "tool_use").map((b) => ({ type: "tool_result", tool_use_id: b.id, content: capitals(b.input) }));
      messages.push({ role: "assistant", content }, { role: "user", content: results });
    }
  },

  async gemini() {
    const { GoogleGenAI } = await import("@google/genai");
    const chat = new GoogleGenAI({}).chats.create({ model, config: { tools: [{ functionDeclarations: [{ name, parametersJsonSchema: schema }] }] } });
    for (let message = prompt; ; ) {
      const parts = [];
      for await (const chunk of await chat.sendMessageStream({ message })) parts.push(...chunk.candidates[0].content.parts);
      message = parts.filter((p) => p.functionCall).map((p) => ({ functionResponse: { name, response: { output: capitals(p.functionCall.args) } } }));
      if (!message.length) return parts.filter((p) => !p.thought).map((p) => p.text).join("");
    }
  },
};

process.stdout.write(await dialects[process.argv[2]]());
