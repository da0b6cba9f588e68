import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
from bundlegate.net.lean_imports import import_aiohttp, import_httpx
import_httpx()
import_aiohttp()
print("rich" in sys.modules, os.environ.get("SSL_CERT_FILE"))
import pygments
"""


@pytest.mark.parametrize("file", [None, "company.pem"])
def test_extras_stay_unloaded_and_the_operators_certificates_stay_named(file):
    others = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    environment = others | ({"SSL_CERT_FILE": file} if file else {})
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True) == f"False {file}\n"
