"""Waits for locks and the GIL: who waited, for whom, and what that one was doing."""
