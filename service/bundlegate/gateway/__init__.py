"""The running gateway: authentication, the path of a call, the registry, the admin listener and the process."""
