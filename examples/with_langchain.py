"""Streams one answer through LangChain. Needs `pip install langchain-openai`.

Usage: python examples/with_langchain.py "What is the capital of France?"
"""

import os
import sys

from langchain_openai import ChatOpenAI

model = ChatOpenAI(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"),
    api_key=os.environ.get("OPENAI_API_KEY", "unused"),
    temperature=0,
)
for chunk in model.stream(sys.argv[1]):
    print(chunk.content, end="", flush=True)
    if reason := chunk.response_metadata.get("finish_reason"):
        print(f"\n[{reason}]")
