# No argument can fill the wildcard.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims:
    get:
      operationId: getClaims
      responses: {'200': {description: OK}}
  /claims/files/**:
    get:
      operationId: getFile
      responses: {'200': {description: OK}}
