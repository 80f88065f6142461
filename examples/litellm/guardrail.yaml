# Sluicegate as LiteLLM's guardrail, for a model that LiteLLM calls itself.
#
#   MODEL_URL=... MODEL_KEY=... SLUICEGATE_ROOT=http://127.0.0.1:8000 SLUICEGATE_API_KEY=... \
#     litellm --config guardrail.yaml
model_list:
  - model_name: guarded
    litellm_params:
      model: openai/HuggingFaceTB/SmolLM2-135M-Instruct
      api_base: os.environ/MODEL_URL
      api_key: os.environ/MODEL_KEY

guardrails:
  - guardrail_name: sluicegate
    litellm_params:
      guardrail: generic_guardrail_api
      api_base: os.environ/SLUICEGATE_ROOT
      api_key: os.environ/SLUICEGATE_API_KEY
      # An answer is judged with its request, so it needs both.
      mode: [pre_call, post_call]
      default_on: true
      # Without this LiteLLM streams text before it is judged.
      streaming_buffer_until_moderated: true
