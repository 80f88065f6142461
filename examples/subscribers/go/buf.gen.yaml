version: v2
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: subscriber/gen
inputs:
  - directory: ../../../protos
    paths: [../../../protos/sluicegate/v1/decision.proto]
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
