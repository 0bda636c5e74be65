"""The brain: text, pictures, video and audio in; text out."""
