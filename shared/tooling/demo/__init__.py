"""`medallion demo`: generated data through every layer, in one run or as a stream."""
