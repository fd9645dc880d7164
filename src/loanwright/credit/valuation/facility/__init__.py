"""Run a warehouse facility or a securitisation on a pool's simulated cash flows."""
