"""Read open loans at a date, with their projection, for provisions and valuation."""
