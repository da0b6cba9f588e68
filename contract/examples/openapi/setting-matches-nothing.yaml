# The operation has moved, and config.yaml still includes GET /claims*.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /v2/claims:
    get:
      operationId: listClaims
      responses: {'200': {description: OK}}
