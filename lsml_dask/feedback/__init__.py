"""Labels, pairs and clicks, matched to items."""
