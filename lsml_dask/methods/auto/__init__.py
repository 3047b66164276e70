"""`--method auto`: choose among the methods by feedback that they were not shown."""
