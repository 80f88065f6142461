"""What the gateway and the console share of HTTP. It needs the `gateway` extra."""
