import os

# The tests hand PATH on to the programs that they start, and `env -i` leaves none.
os.environ.setdefault("PATH", os.defpath)
