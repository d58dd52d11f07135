"""The plain RNN and LSTM of three courses, whose equations are known, so that the forward pass is checked too."""
