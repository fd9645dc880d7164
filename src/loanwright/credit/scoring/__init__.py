"""From a file of applicants to their scores, in Python or in SQL."""
