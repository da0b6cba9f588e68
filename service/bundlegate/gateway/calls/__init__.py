"""The one pipeline that every call passes, whatever its source."""
