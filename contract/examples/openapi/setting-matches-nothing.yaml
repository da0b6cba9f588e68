# The operation has been renamed, and config.yaml still includes get*.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims:
    get:
      operationId: listClaims
      responses: {'200': {description: OK}}
