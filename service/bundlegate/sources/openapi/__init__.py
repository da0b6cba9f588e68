"""A REST service: an OpenAPI document, and a request for each call."""
