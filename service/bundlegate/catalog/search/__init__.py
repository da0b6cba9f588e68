"""Finds tools by words, and by meaning. Nothing imports it until a search is configured or asked for."""

import os

# numpy's BLAS would start a thread, with its buffers, for each core of the node, whatever the container may use.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
