# sluicegate serve --config examples/config.yaml
# Replace each hash with one from `sluicegate key`. No key is known for these.
admin_keys:
  - sha256:1111111111111111111111111111111111111111111111111111111111111111
tenants:
  support:
    keys:
      - sha256:2222222222222222222222222222222222222222222222222222222222222222
    streams: 16
    requests_per_minute: 600
    cooldown: {blocks: 5, within: 600, pause: 900}
  kitchen:
    keys:
      - sha256:3333333333333333333333333333333333333333333333333333333333333333
    bundle: demo
    mode: shadow
    capture: true
