# What /v3/api-docs/swagger-config answers. It only points at the document.
configUrl: /v3/api-docs/swagger-config
url: /v3/api-docs
