"""The rows of the port `totals`, where the kernels and the driver keep the books of each lane's episode."""

LIMIT, OBSERVING, STEPS, RETURN, LOST, FAILED, TERMINATED, FOR_PYTHON, DONE, TERMS = range(10)
"""The driver sets the first two, and zeroes the others. LOST is what rounding took from RETURN. An episode
FOR_PYTHON is run again there. The sums of the reward's terms come last."""
MOST_STEPS = 2**24
"""That float32 can count."""
