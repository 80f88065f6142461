"""What programs that read decisions import."""
