"""The gRPC interfaces, one subpackage for each version."""
