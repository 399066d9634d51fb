"""The table study: its `analysis` and `_scores`, its `_verdicts`, its `report` and its `plots`."""
