"""Which GitLab the service talks to, and as whom."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from bundlegate.net.hosts import origin_of

_URL = re.compile(r"https?://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[A-Za-z0-9._~-]+)*", re.I)


class SettingError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Instance:
    url: str
    """With the relative root, and without a slash at the end."""
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Instance":
        # There is no default URL, which would send a private instance's token to gitlab.com.
        url = environment.get("GITLAB_URL", "").strip().rstrip("/").removesuffix("/api/v4")
        token = environment.get("GITLAB_TOKEN", "").strip()
        if not _URL.fullmatch(url) or _origin(url) is None:
            raise SettingError(
                "GITLAB_URL must be set to the instance's URL, such as https://gitlab.com or "
                "https://example.com/gitlab, without credentials or a query."
            )
        if not re.fullmatch(r"[!-~]+", token):
            raise SettingError("GITLAB_TOKEN must be set to an access token, with no space or line break in it.")
        return cls(url, token)

    def without_token(self, text: str) -> str:
        return text.replace(self.token, "[token]")

    def path_of(self, url: str) -> str | None:
        """What follows the root in a URL of this instance, still encoded. None for any other URL."""
        if (origin := _origin(url)) is None or origin != _origin(self.url):
            return None
        parts, root = urlsplit(url), urlsplit(self.url).path
        inside = "@" not in parts.netloc and f"{parts.path}/".startswith(f"{root}/")
        return parts.path.removeprefix(root) if inside else None


def _origin(url: str) -> object:
    try:
        return origin_of(url)
    except ValueError:
        return None
