"""The URLs under which clients reach the MCP paths. They come from publicUrl, never from a request."""

from urllib.parse import urlsplit

from bundlegate_contract.config_schema import Auth, Config


def public_urls(config: Config) -> list[str]:
    """Returns the URL of the main endpoint, and then that of each view.

    The list is empty without auth.jwt, since nothing else shows these URLs.
    """
    if not (isinstance(config.auth, Auth) and config.auth.jwt and config.public_url):
        return []
    public = urlsplit(config.public_url)
    origin, own = f"{public.scheme}://{public.netloc}", config.public_path.rstrip("/")
    main = public.path.rstrip("/") or own
    prefix = main.removesuffix(own) if main.endswith(own) else ""  # what a router strips
    return [origin + main, *(origin + prefix + view.path.rstrip("/") for view in config.views)]


def pages_folder(config: Config) -> str:
    """Returns the path below which the gateway's application has the pages."""
    return config.public_path.rstrip("/").rpartition("/")[0]


def pages_url(config: Config) -> str:
    """Returns the URL to which the path of a page, such as /approvals, is added. It needs auth.jwt.

    The pages are beside the MCP endpoint, so a router that serves that under a prefix can serve them too.
    """
    main = urlsplit(public_urls(config)[0])
    folder = main.path.rpartition("/")[0] if config.public_path.rstrip("/") else main.path
    return f"{main.scheme}://{main.netloc}{folder}"
