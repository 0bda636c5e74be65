"""CosyVoice2's networks, with parameters named as in `flow.pt` and `hift.pt`."""
