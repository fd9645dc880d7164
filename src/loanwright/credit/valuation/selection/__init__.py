"""Choose whole loans under a budget, a tail-loss limit and concentration limits."""
