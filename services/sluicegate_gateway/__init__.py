"""The gateway: OpenAI's HTTP API. It has no route to unjudged text."""
