"""`bundlegate demo`: a gateway in front of a sample Tool Service."""
