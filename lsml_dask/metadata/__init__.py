"""What is known of the items besides their pictures: reading it with its types, and conditions on it."""
