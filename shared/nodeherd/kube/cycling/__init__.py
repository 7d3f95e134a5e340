"""The resources that nodeherd shares with Cyclops: reading them, and writing them."""
