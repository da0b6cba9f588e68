"""`bundlegate demo`: a gateway in front of a sample REST service and a sample Tool Service."""
