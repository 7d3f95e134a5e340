"""Resque's keys and records in Redis, and the atomic steps that change them."""
