"""`vqla summarize`: many recordings in, two tables and a picture for each out."""
