"""Makes every decision. Holds no cloud or cluster credentials."""
