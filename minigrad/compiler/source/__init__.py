"""From a loop to LLVM source."""
