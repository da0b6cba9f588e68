"""Tries tools from the command line, through the public endpoint of a gateway that lives as long as the command."""
