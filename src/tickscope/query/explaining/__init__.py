"""Why was this frame slow? `explanation.py` is the way in, and docs/explain.md has the rules."""
