"""What every retirement shares, whether for scale-down, replacement or cycling."""
