"""vLLM as the engine. It has no public way to stream a score, so every use of it is here."""
