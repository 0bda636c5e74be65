"""The vocoder: speech tokens in; sound out."""
