"""What every other package uses: JSON and YAML, findings, the log, the memory budget, threads and workers."""
