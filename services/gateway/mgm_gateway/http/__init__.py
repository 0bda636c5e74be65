"""The HTTP interface, which follows OpenAI's."""
