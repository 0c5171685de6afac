"""`vqla summarize`: many recordings in, two tables and a chart for each out."""
