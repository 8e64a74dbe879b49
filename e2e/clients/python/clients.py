"""Makes one call with the client that the argument names, and prints the answer.

Each is written as its library's quick-start has it, and knows nothing of weir.
"""

import asyncio
import inspect
import os
import sys

ASK = [{"role": "user", "content": "hi"}]


def chat(client):
    return client.chat.completions.create(model="m", messages=ASK).choices[0].message.content


def openai():
    from openai import OpenAI

    return OpenAI().responses.create(model="m", input="hi").output_text


def openai_azure():
    from openai import AzureOpenAI

    return chat(AzureOpenAI(azure_endpoint="https://made-up.openai.azure.com", api_version="2024-10-21"))


def openai_deepseek():
    from openai import OpenAI

    return chat(OpenAI(base_url="https://api.deepseek.com", api_key=os.environ["DEEPSEEK_API_KEY"]))


def openai_realtime():
    from openai import OpenAI

    with OpenAI().realtime.connect(model="m") as connection:
        return connection.recv().event_id


def anthropic():
    from anthropic import Anthropic

    with Anthropic().messages.stream(model="m", max_tokens=100, messages=ASK) as stream:
        return stream.get_final_text()


def genai():
    from google import genai

    client = genai.Client()
    return client.models.generate_content(model="m", contents="hi").text


async def genai_async():
    from google import genai

    client = genai.Client()
    return (await client.aio.models.generate_content(model="m", contents="hi")).text


def genai_vertex():
    from google import genai
    from google.oauth2.credentials import Credentials

    login = Credentials(os.environ["GEMINI_API_KEY"])
    client = genai.Client(vertexai=True, project="p", location="us-central1", credentials=login)
    return client.models.generate_content(model="m", contents="hi").text


def genai_upload():
    from google import genai

    client = genai.Client()
    return client.files.upload(file=__file__, config={"mime_type": "text/plain"}).name


def boto3():
    import boto3

    reply = boto3.client("bedrock-runtime", region_name="us-west-2").converse(
        modelId="us.anthropic.claude-m-v1:0", messages=[{"role": "user", "content": [{"text": "hi"}]}]
    )
    return reply["output"]["message"]["content"][0]["text"]


def langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    return create_react_agent(ChatOpenAI(model="m"), []).invoke({"messages": ASK})["messages"][-1].content


def litellm_gemini():
    import litellm

    return litellm.completion(model="gemini/m", messages=ASK).choices[0].message.content


async def litellm_async():
    import litellm

    return (await litellm.acompletion(model="deepseek/m", messages=ASK)).choices[0].message.content


def openai_agents():
    from agents import Agent, Runner

    return Runner.run_sync(Agent(name="a", model="m"), "hi").final_output


def own_authority():
    """Trusts only an authority that its code names, so it refuses any other."""
    import ssl

    import httpx
    from openai import OpenAI

    return chat(OpenAI(http_client=httpx.Client(verify=ssl.create_default_context(cafile=os.environ["CORP_CA"]))))


def strict():
    """Verifies certificates as strictly as Python 3.13 does by default."""
    import ssl

    import httpx
    from openai import OpenAI

    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return chat(OpenAI(http_client=httpx.Client(verify=context), max_retries=0))


answer = globals()[sys.argv[1]]()
print(asyncio.run(answer) if inspect.iscoroutine(answer) else answer)
