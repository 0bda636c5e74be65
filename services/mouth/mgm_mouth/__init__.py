"""The mouth: text in; speech tokens out."""
