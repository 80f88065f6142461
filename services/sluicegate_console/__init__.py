"""The console: decisions, captures and a prompt box for operators, on the admin port."""
