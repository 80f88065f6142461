"""Generation: the chat template, sampling, and tokens with their projected activations."""
