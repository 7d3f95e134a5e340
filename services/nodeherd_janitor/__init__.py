"""Purges dead Resque workers and dirty exits, and puts their jobs back."""
