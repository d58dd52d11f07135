"""What networks are made of: cells and the loops that run them, layers, losses and optimizers."""
