"""From a graph in which a Python loop was traced step by step to one in which it is a scan. See docs/loops.md.

parts, sweeps    a part of an array; the parts that a loop's steps take one after another
listing          a trace as a list of statements, whose operands are such parts
repeats          where the statements repeat, and where they are wired alike too
draft, windows   the scan that is being put together; how it follows an array that the loop fills
leaving          what is read of a loop's values after it
copying          the new trace, to which statements and scans are added
loop             one stretch of steps as a scan
rolling, tidy    every loop of a trace, innermost first; last touches to the scans
tracing          the trace that keeps a log, and rolls it before anything is differentiated

Nothing is assumed of the user's code. Steps are rolled only where the trace shows them to be alike.
"""
