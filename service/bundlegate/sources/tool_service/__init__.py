"""A Tool Service: a manifest at one address, and a POST for each call."""
