"""The sine study: its `analysis`, the `_verdicts` on its claims, its `report` and its `plots`."""
