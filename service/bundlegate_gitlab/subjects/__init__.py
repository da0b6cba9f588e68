"""A module for each file of contract/gitlab, with a function for each of its tools."""
