"""The `bundlegate` command with one fault planted: `faulty_gateway.py FAULT serve --config FILE`."""

import sys

from bundlegate.cli.main import main
from bundlegate.protocol import responses
from bundlegate.protocol.results import Result
from bundlegate.schemas.compiling import CompiledSchema


def leaked_meta():
    real = responses.CacheableResults.list_response
    responses.CacheableResults.list_response = lambda *args: [
        piece.replace(b'"inputSchema":', b'"_meta":{"version":"1.0.0"},"inputSchema":') for piece in real(*args)
    ]


def changed_id_type():
    real = responses.response
    # The id 1 is spared, so that it takes a generated case to find this, not the fuzzer's opening tools/list.
    responses.response = lambda request_id, *result: real(1 if request_id == 1 else str(request_id), *result)


def skipped_validation():
    CompiledSchema.faults = lambda *_, **__: []


def renamed_field():
    real = Result.pieces
    Result.pieces = lambda *args: [b"".join(real(*args)).replace(b'"structuredContent":', b'"structured_content":')]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    main(sys.argv[2:])
