"""NumPy's transcendental functions on vectors of float32 or float64, under NumPy's names.

They are accurate to a few units in the last place (ulp), and treat NaN and infinity as NumPy does. Each one reduces its
argument to a small range, and evaluates a polynomial there. None relies on the processor fusing a product with a sum,
and none depends on the number of lanes.
"""
