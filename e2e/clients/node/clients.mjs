// Makes one call with the client that the argument names, and prints the answer.
// Each is written as its library's quick-start has it, and knows nothing of weir.

globalThis.AI_SDK_LOG_WARNINGS = false; // It has never heard of the model.

const messages = [{ role: 'user', content: 'hi' }];

const vercel = (library, provider) => async () => {
  const { generateText } = await import('ai');
  return (await generateText({ model: (await import(library))[provider]('m'), prompt: 'hi' })).text;
};

const chat = async (client) => (await client.chat.completions.create({ model: 'm', messages })).choices[0].message.content;

const clients = {
  vercel_openai: vercel('@ai-sdk/openai', 'openai'),
  vercel_anthropic: vercel('@ai-sdk/anthropic', 'anthropic'),
  vercel_google: vercel('@ai-sdk/google', 'google'),
  vercel_xai: vercel('@ai-sdk/xai', 'xai'),
  vercel_deepseek: vercel('@ai-sdk/deepseek', 'deepseek'),
  vercel_groq: vercel('@ai-sdk/groq', 'groq'),
  vercel_openrouter: vercel('@openrouter/ai-sdk-provider', 'openrouter'),

  async langchain_openai() {
    const { ChatOpenAI } = await import('@langchain/openai');
    return (await new ChatOpenAI({ model: 'm' }).invoke('hi')).text;
  },
  async langchain_anthropic() {
    const { ChatAnthropic } = await import('@langchain/anthropic');
    return (await new ChatAnthropic({ model: 'm' }).invoke('hi')).text;
  },
  async claude_agent_sdk() {
    const { query } = await import('@anthropic-ai/claude-agent-sdk');
    for await (const message of query({ prompt: 'hi' })) if (message.type === 'result') return message.result;
  },
  groq: async () => chat(new (await import('groq-sdk')).default()),
  together: async () => chat(new (await import('together-ai')).default()),
  async mistral() {
    const { Mistral } = await import('@mistralai/mistralai');
    const client = new Mistral({ apiKey: process.env.MISTRAL_API_KEY });
    return (await client.chat.complete({ model: 'm', messages })).choices[0].message.content;
  },
  // This one speaks only HTTP/2.
  async bedrock() {
    const { BedrockRuntimeClient, ConverseCommand } = await import('@aws-sdk/client-bedrock-runtime');
    const command = new ConverseCommand({ modelId: 'us.anthropic.claude-m-v1:0', messages: [{ role: 'user', content: [{ text: 'hi' }] }] });
    return (await new BedrockRuntimeClient({ region: 'us-west-2' }).send(command)).output.message.content[0].text;
  },
  async tavily() {
    const { tavily } = await import('@tavily/core');
    return (await tavily({ apiKey: process.env.TAVILY_API_KEY }).search('hi')).answer;
  },
  async octokit() {
    const { Octokit } = await import('octokit');
    return (await new Octokit({ auth: process.env.GITHUB_TOKEN }).rest.repos.get({ owner: 'o', repo: 'r' })).data.answer;
  },
};

console.log(await clients[process.argv[2]]());
