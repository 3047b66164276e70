"""What the LSML paper compares with. Each holds its data in memory, up to a stated limit."""
