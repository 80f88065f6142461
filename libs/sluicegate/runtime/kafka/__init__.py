"""Kafka, through kafka-python. Its calls block, so each client has a thread of its own."""
