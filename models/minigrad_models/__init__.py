"""Language models, Seq2seq and the dinosaur model, built on minigrad."""
