# maxLength is misspelt.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims/{no}:
    get:
      operationId: getClaim
      parameters:
        - {name: no, in: path, required: true, schema: {type: string, maxLenght: 20}}
      responses: {'200': {description: OK}}
