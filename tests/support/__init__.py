import os

# The tests hand PATH on to the programs that they start, and `env -i` leaves none.
os.environ.setdefault("PATH", os.defpath)
# Those programs buffer their output as they do for a user, whatever this machine prefers.
os.environ.pop("PYTHONUNBUFFERED", None)
