"""The image study: its `analysis`, the `_verdicts` on its claims, and its `tables` and `plots`."""
