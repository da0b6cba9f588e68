# The file is on another origin.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims:
    get:
      operationId: getClaims
      responses: {'200': {description: OK}}
  /claims/{no}:
    get:
      operationId: getClaim
      parameters:
        - {name: no, in: path, required: true, schema: {$ref: 'https://schemas.example.com/no.yaml'}}
      responses: {'200': {description: OK}}
