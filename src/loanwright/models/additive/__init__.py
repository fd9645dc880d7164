"""The additive model: a smooth curve for each variable, and a few pairs."""
