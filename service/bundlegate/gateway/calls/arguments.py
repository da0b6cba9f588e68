"""Checks a call's arguments as its bundle's settings ask."""

from bundlegate.core import workers
from bundlegate.core.memory import Account
from bundlegate.schemas.checking import LENIENT_ARGUMENTS, STRICT_ARGUMENTS, Checked, check
from bundlegate.schemas.compiling import Validator, too_costly
from bundlegate_contract.config_schema import BundleConfig


async def check_arguments(
    account: Account, bundle: BundleConfig, max_depth: int, schema: Validator, text: bytes
) -> Checked:
    """What is sent is the text that was checked, so a repeated key cannot carry an unchecked value."""
    options = LENIENT_ARGUMENTS if bundle.lenient_arguments else STRICT_ARGUMENTS
    try:
        return await check(schema, text, options, max_depth, account)
    except workers.CapReachedError as error:
        return Checked([too_costly(error)], b"")
