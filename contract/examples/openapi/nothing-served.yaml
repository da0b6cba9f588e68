# The only operation is left out.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims/files/**:
    get:
      operationId: getFile
      responses: {'200': {description: OK}}
