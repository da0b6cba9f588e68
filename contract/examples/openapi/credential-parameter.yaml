# The model would have to supply apiKey. pageToken is no credential.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims:
    get:
      operationId: getClaims
      parameters:
        - {name: apiKey, in: query, required: true, schema: {type: string}}
        - {name: pageToken, in: query, schema: {type: string}}
      responses: {'200': {description: OK}}
