"""What a board computes, in NumPy, and how it is stored."""
