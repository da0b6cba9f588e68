import contextlib

from tests.support.gateway import GatewayProcess
from tests.support.redis_server import RedisServer
from tests.support.service import MockService
from tests.support.waiting import eventually


class Lab(contextlib.ExitStack):
    """Starts the parts of a test, and stops them all at its end."""

    def service(self, manifest=None):
        service = MockService(manifest)
        self.callback(service.stop)
        return service

    def redis(self):
        server = RedisServer()
        self.callback(server.stop)
        return server

    def gateway(self, *bundles, ready=True, env=None, **settings):
        gateway = GatewayProcess({"bundles": bundles, **settings}, env=env)
        self.callback(gateway.close)
        gateway.wait_listening()
        if ready:
            eventually(gateway.ready)
        return gateway
