"""Pure decisions: which workers are dead, and what becomes of each stranded job."""
