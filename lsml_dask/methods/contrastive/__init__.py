"""A linear map to unit length, learned from what is similar and what is not alike."""
