"""The admin listener: status, metrics and the console. It is imported only when `admin` is set."""
