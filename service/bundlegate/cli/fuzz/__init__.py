"""`bundlegate fuzz`: calls tools with valid arguments, and reports the smallest ones that make each fail."""
