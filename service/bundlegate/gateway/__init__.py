"""The running gateway: who calls, the path of a call, the lists, the admin listener, and the life of a process."""
