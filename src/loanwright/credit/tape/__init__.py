"""Read the state of a tape's loans, and the roll rates that its arrears show."""
