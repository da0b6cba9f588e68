import secrets
from functools import partial

import click

from tests.fuzz.fixture import SETTINGS, fixture_service
from tests.fuzz.fixture_server import asking_server, fixture_server
from tests.fuzz.fuzzer import fuzz
from tests.fuzz.sessions import fuzz_sessions
from tests.support.gateway import ERAS, LEGACY
from tests.support.lab import Lab


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--examples", type=click.IntRange(10), default=300, help="Cases of each kind, per method and tool.")
@click.option("--seed", type=int, help="Repeat an earlier run.  [default: random]")
@click.option("--era", "eras", type=click.Choice(ERAS), multiple=True, default=ERAS, help="The protocol version.")
def main(examples, seed, eras):
    """Start a gateway on loopback and fuzz it against contract/. Exits with 1 at the first fault."""
    seed = secrets.randbelow(2**32) if seed is None else seed
    click.echo(f"scripts/fuzz --examples {examples} --seed {seed}")
    with Lab() as lab:
        tools = lab.gateway(fixture_service(lab).bundle(), **SETTINGS)
        relay = lab.gateway(fixture_server(lab)[0], **SETTINGS)
        runs = {f"{era} Tool Service": partial(fuzz, tools.url, era) for era in eras}
        runs |= {f"{era} MCP server": partial(fuzz, relay.url, era, relaying=True) for era in eras}
        if LEGACY in eras:
            bundle, requests = asking_server(lab)
            runs[f"{LEGACY} sessions"] = partial(fuzz_sessions, lab.gateway(bundle, **SETTINGS), requests)
        for title, run in runs.items():
            try:
                tally = run(examples, seed)
            except AssertionError as fault:
                raise click.ClickException(f"{title}: {fault}") from None
            for name, served in tally.served.items():
                click.echo(f"{title:25}{name:30}{served:6} served{tally.refused[name]:6} refused")


main(prog_name="scripts/fuzz")
