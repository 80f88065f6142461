version: v2
lint:
  use:
    - STANDARD
  # The stages pass the same messages on, whether or not gRPC lies between them.
  except:
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
