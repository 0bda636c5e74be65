"""Version 1. Edit the .proto files, then run `protos/generate`."""
