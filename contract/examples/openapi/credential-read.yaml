# config.yaml covers this read with a wildcard only, so it is not published.
openapi: 3.0.3
info: {title: Claims, version: '1'}
paths:
  /claims/upload-access:
    get:
      operationId: getUploadAccess
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema: {type: object, properties: {accessToken: {type: string}}}
