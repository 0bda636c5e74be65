"""The decoder engine that runs the brain and the mouth.

`engine` is the loop, `scheduler` and `pages` decide what runs without touching a tensor, and `runner` does
the device work, through `layers`, `attention` and `sampler`.
"""
