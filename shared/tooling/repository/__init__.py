"""What the checkout and its history tell: who uses what, what a change touches or breaks, and the conventions."""
