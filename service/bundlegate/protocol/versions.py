"""The protocol versions. They are dates, so they compare as text."""

STATELESS = "2026-07-28"
WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
SUPPORTED = (STATELESS, *WITH_HANDSHAKE)
ASSUMED = "2025-03-26"
"""The version of a request without a version header."""
WITH_BATCHES = ("2025-03-26", "2024-11-05")
OMITS_UNKNOWN_ID = "2025-11-25"
BLOCK_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
HAS_ALL_BLOCKS = max(BLOCK_SINCE.values())
