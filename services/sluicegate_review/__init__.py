"""Review: an exchange to the classifier's logits."""
