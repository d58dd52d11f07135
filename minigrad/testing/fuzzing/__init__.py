"""`fuzz`: the language of shapes, the run over many examples, and the lines that repeat a failure."""
