"""Codecs between messages and records, one module per family of messages."""
