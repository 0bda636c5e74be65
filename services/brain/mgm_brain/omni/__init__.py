"""The released MGM-Omni brain: Qwen2.5-VL with two audio encoders."""
