"""NeMo Guardrails over the same engine and classifier."""
