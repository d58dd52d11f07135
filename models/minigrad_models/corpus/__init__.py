"""From a user's file to batches of token ids: text, then tables, then reading, then vocabulary, then datasets."""
