"""A Tool Service for GitLab, on its REST v4 and GraphQL APIs."""
