"""Reading and writing audio, pictures and video."""
