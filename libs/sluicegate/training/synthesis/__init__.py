"""From a policy to labelled exchanges, through a language model."""
