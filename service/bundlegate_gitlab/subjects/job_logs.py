"""A window of a job's log, cut from the stream: older instances ignore a range, and none tells the total with one."""

import codecs
import re

from bundlegate_gitlab.api import GitLab
from bundlegate_gitlab.results import Json

_MAX_CONTINUATION_BYTES = 3
_CONTINUATION = re.compile(rb"^[\x80-\xbf]{1,3}")


async def log_window(gitlab: GitLab, path: str, offset: int, limit: int, *, finished: bool) -> Json:
    # Either edge may have to move past the rest of a character.
    stop = offset + limit + 2 * _MAX_CONTINUATION_BYTES
    kept, total = bytearray(), 0
    async with gitlab.stream(path) as response:
        async for chunk in response.content.iter_any():
            kept += chunk[max(offset - total, 0) : max(stop - total, 0)]
            total += len(chunk)
    data = _CONTINUATION.sub(b"", kept) if offset else bytes(kept)
    start = min(offset, total) + len(kept) - len(data)
    # A limit that is smaller than the first character must still make progress.
    for size in range(limit, limit + _MAX_CONTINUATION_BYTES + 1):
        text, used = codecs.utf_8_decode(data[:size], "replace", finished and start + size >= total)
        if used:
            break
    end = start + used
    log = {"content": text, "byte_offset": start, "returned_bytes": used, "total_bytes": total}
    log["truncated"] = used < total
    if end < total or not finished:
        news = "The log continues" if start + size < total else "The job may write more"
        log |= {"next_byte_offset": end, "system_instruction": f"{news}. Call again with byte_offset {end}."}
    return log
