"""Records, plans, actions, reasons and policy. Plain data: no I/O and no clock."""
