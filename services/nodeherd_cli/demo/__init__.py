"""`nodeherd demo`: a story in chapters, played on the lab. Each step is checked as it happens."""
