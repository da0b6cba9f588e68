# The deployment under which the manifests in this folder are judged.
bundles:
  - id: insurance-processing
    manifestUrl: http://processing:8080/tool-manifest
    baseEndpoint: http://processing:8080/tools
    namePrefix: processing.
    trustedOrigins: [https://documents.example.com]
