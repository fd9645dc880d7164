"""Value a book of loans from its projected cash flows."""
