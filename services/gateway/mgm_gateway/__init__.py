"""The gateway: the public interfaces over the three model services."""
