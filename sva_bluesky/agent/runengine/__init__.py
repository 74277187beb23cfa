"""The agent in the RunEngine's own process: the plan that `explore` returns."""
