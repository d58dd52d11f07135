"""What networks are made of: cells, layers, losses and optimizers."""
