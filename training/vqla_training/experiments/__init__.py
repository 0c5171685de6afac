"""The comparisons of the two papers, on any data set."""
