"""Checks a backward pass of any style against its own forward pass, finding how to call both by trying."""
