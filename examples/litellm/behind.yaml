# Sluicegate as the model behind LiteLLM. Text streams as soon as it is judged. Prefer this.
#
#   SLUICEGATE_URL=http://127.0.0.1:8000/v1 SLUICEGATE_API_KEY=... litellm --config behind.yaml
model_list:
  - model_name: guarded
    litellm_params:
      model: openai/HuggingFaceTB/SmolLM2-135M-Instruct
      api_base: os.environ/SLUICEGATE_URL
      api_key: os.environ/SLUICEGATE_API_KEY
