"""How long the calls of a bundle may take."""

from typing import NamedTuple

from bundlegate_contract.config_schema import BundleConfig, Config

USUAL_CAP_MILLIS = 30_000
JOB_MILLIS = 3_600_000


class Deadlines(NamedTuple):
    default_millis: int
    cap_millis: int


def deadlines_of(bundle: BundleConfig, config: Config) -> Deadlines:
    """Returns the default and the longest deadline.

    A cap that the operator has not set is raised to fit a default that the operator has set.
    """
    default = bundle.default_timeout_millis or config.default_timeout_millis
    of_tools = (override.timeout_millis or 0 for override in bundle.overrides.values())
    shared_cap = config.max_timeout_millis or max(USUAL_CAP_MILLIS, default, *of_tools)
    cap = bundle.max_timeout_millis or max(shared_cap, bundle.default_timeout_millis or 0)
    return Deadlines(min(default, cap), cap)


def job_cap_millis(bundle: BundleConfig, config: Config) -> int:
    """Returns how long a call may wait for a job."""
    return bundle.max_timeout_millis or config.max_timeout_millis or JOB_MILLIS


def longest_call_millis(config: Config) -> int:
    return max(deadlines_of(bundle, config).cap_millis for bundle in config.bundles)
