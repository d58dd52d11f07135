"""Training on a user's file: the recipe, the loop, the checkpoint, and what a trained model is used for."""
