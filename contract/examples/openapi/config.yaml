# The deployment under which the documents in this folder are judged. Each but claims.yaml is named for its rule.
bundles:
  - id: claims
    openapiUrl: http://claims:8080/v3/api-docs
    include: ["GET /claims*"]
