# No is only a reference to itself.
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
        - {name: no, in: path, required: true, schema: {$ref: '#/components/schemas/No'}}
      responses: {'200': {description: OK}}
components:
  schemas:
    No: {$ref: '#/components/schemas/No'}
