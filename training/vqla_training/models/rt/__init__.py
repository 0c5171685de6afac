"""vqla-rt: a MobileNet, an FPN neck, and an anchor-free detection head that questions read."""
