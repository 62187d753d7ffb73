"""Prompts, examples, stories and transcripts: reading them, and having a model write more."""
