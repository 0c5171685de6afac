"""What happens when in a recording: sampled answers, the intervals that they make, and their tables."""
