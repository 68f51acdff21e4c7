"""One module for each suite; harness.py says what it defines. Those named _* are helpers."""
