"""Serves the status, the metrics and the console on the admin port. It is imported only when `admin` is set."""
