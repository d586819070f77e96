openapi: 3.0.3
info:
  title: Gantry inference API
  version: "2"
  description: >-
    The KServe v2 protocol with NVIDIA Triton's extensions, and a plain route for pictures.
    A tag names the API by which `--http-restricted-api` restricts the route. Every GET route also answers HEAD.
    Where `server.tokens` is set, every route but the server's two health probes needs a token.
    `x-role` is the least role that a route takes: none, view or administer. `gantry serve` asks for no token.
security: [{bearer: []}, {basic: []}, {}]
paths:
  /v1/detect:
    post:
      operationId: detect
      tags: [inference]
      x-role: view
      summary: Detect the objects in a picture, or classify it
      parameters:
        - $ref: "#/components/parameters/model"
        - $ref: "#/components/parameters/confidence"
        - $ref: "#/components/parameters/iou"
        - $ref: "#/components/parameters/classes"
      requestBody: {$ref: "#/components/requestBodies/Picture"}
      responses: {"200": {$ref: "#/components/responses/Detect"}, default: {$ref: "#/components/responses/Error"}}
  /v2:
    get:
      operationId: serverMetadata
      tags: [metadata]
      x-role: view
      summary: The server's name, version and extensions
      responses: {"200": {$ref: "#/components/responses/ServerMetadata"}, default: {$ref: "#/components/responses/Error"}}
  /v2/openapi.json:
    get:
      operationId: openAPI
      tags: [metadata]
      x-role: view
      summary: This description
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
  /v2/health/live:
    get:
      operationId: serverLive
      tags: [health]
      security: []
      x-role: none
      summary: Whether the server runs
      responses: {"200": {$ref: "#/components/responses/Live"}, default: {$ref: "#/components/responses/Error"}}
  /v2/health/ready:
    get:
      operationId: serverReady
      tags: [health]
      security: []
      x-role: none
      summary: Whether the models are served. No is a 400
      responses: {"200": {$ref: "#/components/responses/Ready"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/stats:
    get:
      operationId: allStatistics
      tags: [statistics]
      x-role: view
      summary: Statistics of every ready model
      responses: {"200": {$ref: "#/components/responses/Statistics"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: modelMetadata
      tags: [metadata]
      x-role: view
      summary: Versions and tensors of a model
      responses: {"200": {$ref: "#/components/responses/ModelMetadata"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/ready:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: modelReady
      tags: [health]
      x-role: view
      summary: Whether a model is served. No is a 400
      responses: {"200": {$ref: "#/components/responses/Ready"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/config:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: modelConfig
      tags: [model-config]
      x-role: view
      summary: The completed config of a model
      responses: {"200": {$ref: "#/components/responses/Config"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/stats:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: modelStatistics
      tags: [statistics]
      x-role: view
      summary: Statistics of a model
      responses: {"200": {$ref: "#/components/responses/Statistics"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/infer:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: modelInfer
      tags: [inference]
      x-role: view
      summary: Run a model
      parameters:
        - $ref: "#/components/parameters/headerLength"
        - $ref: "#/components/parameters/contentEncoding"
        - $ref: "#/components/parameters/acceptEncoding"
      requestBody: {$ref: "#/components/requestBodies/Infer"}
      responses: {"200": {$ref: "#/components/responses/Infer"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/generate:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: modelGenerate
      tags: [inference]
      x-role: view
      summary: Run a model on flat JSON, and get its one response
      requestBody: {$ref: "#/components/requestBodies/Generate"}
      responses: {"200": {$ref: "#/components/responses/Generate"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/generate_stream:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: modelGenerateStream
      tags: [inference]
      x-role: view
      summary: Run a model on flat JSON, and get each response as a server-sent event
      requestBody: {$ref: "#/components/requestBodies/Generate"}
      responses:
        "200": {$ref: "#/components/responses/GenerateStream"}
        "500": {$ref: "#/components/responses/GenerateStream"}
        default: {$ref: "#/components/responses/Error"}
  /v2/models/{name}/versions/{version}:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    get:
      operationId: versionMetadata
      tags: [metadata]
      x-role: view
      summary: Versions and tensors of one version
      responses: {"200": {$ref: "#/components/responses/ModelMetadata"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/ready:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    get:
      operationId: versionReady
      tags: [health]
      x-role: view
      summary: Whether one version is served. No is a 400
      responses: {"200": {$ref: "#/components/responses/Ready"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/config:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    get:
      operationId: versionConfig
      tags: [model-config]
      x-role: view
      summary: The completed config of one version
      responses: {"200": {$ref: "#/components/responses/Config"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/stats:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    get:
      operationId: versionStatistics
      tags: [statistics]
      x-role: view
      summary: Statistics of one version
      responses: {"200": {$ref: "#/components/responses/Statistics"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/infer:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    post:
      operationId: versionInfer
      tags: [inference]
      x-role: view
      summary: Run one version
      parameters:
        - $ref: "#/components/parameters/headerLength"
        - $ref: "#/components/parameters/contentEncoding"
        - $ref: "#/components/parameters/acceptEncoding"
      requestBody: {$ref: "#/components/requestBodies/Infer"}
      responses: {"200": {$ref: "#/components/responses/Infer"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/generate:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    post:
      operationId: versionGenerate
      tags: [inference]
      x-role: view
      summary: Run a model on flat JSON, and get its one response
      requestBody: {$ref: "#/components/requestBodies/Generate"}
      responses: {"200": {$ref: "#/components/responses/Generate"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/versions/{version}/generate_stream:
    parameters: [{$ref: "#/components/parameters/name"}, {$ref: "#/components/parameters/version"}]
    post:
      operationId: versionGenerateStream
      tags: [inference]
      x-role: view
      summary: Run a model on flat JSON, and get each response as a server-sent event
      requestBody: {$ref: "#/components/requestBodies/Generate"}
      responses:
        "200": {$ref: "#/components/responses/GenerateStream"}
        "500": {$ref: "#/components/responses/GenerateStream"}
        default: {$ref: "#/components/responses/Error"}
  /v2/repository/index:
    post:
      operationId: repositoryIndex
      tags: [model-repository]
      x-role: view
      summary: The models in the repository, and their states
      requestBody: {$ref: "#/components/requestBodies/Index"}
      responses: {"200": {$ref: "#/components/responses/Index"}, default: {$ref: "#/components/responses/Error"}}
  /v2/repository/models/{name}/load:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: load
      tags: [model-repository]
      x-role: administer
      summary: Load or reload a model, and wait for that
      requestBody: {$ref: "#/components/requestBodies/Load"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/repository/models/{name}/unload:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: unload
      tags: [model-repository]
      x-role: administer
      summary: Unload a model, without waiting for its requests
      requestBody: {$ref: "#/components/requestBodies/Unload"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/repository/{repository}/index:
    parameters: [{$ref: "#/components/parameters/repository"}]
    post:
      operationId: namedRepositoryIndex
      tags: [model-repository]
      x-role: view
      summary: The index of all repositories, whichever is named
      requestBody: {$ref: "#/components/requestBodies/Index"}
      responses: {"200": {$ref: "#/components/responses/Index"}, default: {$ref: "#/components/responses/Error"}}
  /v2/repository/{repository}/models/{name}/load:
    parameters: [{$ref: "#/components/parameters/repository"}, {$ref: "#/components/parameters/name"}]
    post:
      operationId: namedLoad
      tags: [model-repository]
      x-role: administer
      summary: Not supported (501)
      responses: {default: {$ref: "#/components/responses/Error"}}
  /v2/repository/{repository}/models/{name}/unload:
    parameters: [{$ref: "#/components/parameters/repository"}, {$ref: "#/components/parameters/name"}]
    post:
      operationId: namedUnload
      tags: [model-repository]
      x-role: administer
      summary: Not supported (501)
      responses: {default: {$ref: "#/components/responses/Error"}}
  /v2/canaries:
    get:
      operationId: canaries
      tags: [model-repository]
      x-role: view
      summary: The versions that are held back or on trial
      responses: {"200": {$ref: "#/components/responses/Canaries"}, default: {$ref: "#/components/responses/Error"}}
  /v2/canaries/{name}/start:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: startCanary
      tags: [model-repository]
      x-role: administer
      summary: Load a held-back version, and give it work
      requestBody: {$ref: "#/components/requestBodies/CanaryOrder"}
      responses: {"200": {$ref: "#/components/responses/Canary"}, default: {$ref: "#/components/responses/Error"}}
  /v2/canaries/{name}/promote:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: promoteCanary
      tags: [model-repository]
      x-role: administer
      summary: Make a held-back version the one that serves
      requestBody: {$ref: "#/components/requestBodies/CanaryOrder"}
      responses: {"200": {$ref: "#/components/responses/Canary"}, default: {$ref: "#/components/responses/Error"}}
  /v2/canaries/{name}/rollback:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: rollbackCanary
      tags: [model-repository]
      x-role: administer
      summary: Take a canary out of service, or undo a promotion
      requestBody: {$ref: "#/components/requestBodies/CanaryOrder"}
      responses: {"200": {$ref: "#/components/responses/Canary"}, default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/status:
    get:
      operationId: regionsStatus
      tags: [shared-memory]
      x-role: view
      summary: All regions of system shared memory
      responses: {"200": {$ref: "#/components/responses/Regions"}, default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/register:
    post:
      operationId: registerWithoutName
      tags: [shared-memory]
      x-role: administer
      summary: A region needs a name (400)
      responses: {default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/unregister:
    post:
      operationId: unregisterRegions
      tags: [shared-memory]
      x-role: administer
      summary: Forget all regions
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/region/{region}/status:
    parameters: [{$ref: "#/components/parameters/region"}]
    get:
      operationId: regionStatus
      tags: [shared-memory]
      x-role: view
      summary: One region
      responses: {"200": {$ref: "#/components/responses/Regions"}, default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/region/{region}/register:
    parameters: [{$ref: "#/components/parameters/region"}]
    post:
      operationId: registerRegion
      tags: [shared-memory]
      x-role: administer
      summary: Name a part of a POSIX shared memory object
      requestBody: {$ref: "#/components/requestBodies/Region"}
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/systemsharedmemory/region/{region}/unregister:
    parameters: [{$ref: "#/components/parameters/region"}]
    post:
      operationId: unregisterRegion
      tags: [shared-memory]
      x-role: administer
      summary: Forget a region, once its requests have ended
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/cudasharedmemory/status:
    get:
      operationId: cudaRegionsStatus
      tags: [shared-memory]
      x-role: view
      summary: Always an empty list
      responses: {"200": {$ref: "#/components/responses/Regions"}, default: {$ref: "#/components/responses/Error"}}
  /v2/cudasharedmemory/unregister:
    post:
      operationId: unregisterCUDARegions
      tags: [shared-memory]
      x-role: administer
      summary: Does nothing
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/cudasharedmemory/region/{region}/status:
    parameters: [{$ref: "#/components/parameters/region"}]
    get:
      operationId: cudaRegionStatus
      tags: [shared-memory]
      x-role: view
      summary: No such region (404)
      responses: {default: {$ref: "#/components/responses/Error"}}
  /v2/cudasharedmemory/region/{region}/register:
    parameters: [{$ref: "#/components/parameters/region"}]
    post:
      operationId: registerCUDARegion
      tags: [shared-memory]
      x-role: administer
      summary: Not supported (501)
      responses: {default: {$ref: "#/components/responses/Error"}}
  /v2/cudasharedmemory/region/{region}/unregister:
    parameters: [{$ref: "#/components/parameters/region"}]
    post:
      operationId: unregisterCUDARegion
      tags: [shared-memory]
      x-role: administer
      summary: Does nothing
      responses: {"200": {$ref: "#/components/responses/Done"}, default: {$ref: "#/components/responses/Error"}}
  /v2/logging:
    get:
      operationId: getLogging
      tags: [logging]
      x-role: view
      summary: The log settings
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
    post:
      operationId: setLogging
      tags: [logging]
      x-role: administer
      summary: Takes settings that change nothing, and answers others with 501
      requestBody: {content: {application/json: {schema: {type: object}}}}
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
  /v2/trace/setting:
    get:
      operationId: getTrace
      tags: [trace]
      x-role: view
      summary: The trace settings
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
    post:
      operationId: setTrace
      tags: [trace]
      x-role: administer
      summary: Takes settings that change nothing, and answers others with 501
      requestBody: {content: {application/json: {schema: {type: object}}}}
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
  /v2/models/{name}/trace/setting:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getModelTrace
      tags: [trace]
      x-role: view
      summary: The trace settings
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
    post:
      operationId: setModelTrace
      tags: [trace]
      x-role: administer
      summary: Takes settings that change nothing, and answers others with 501
      requestBody: {content: {application/json: {schema: {type: object}}}}
      responses: {"200": {$ref: "#/components/responses/Object"}, default: {$ref: "#/components/responses/Error"}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: A token of server.tokens}
    basic: {type: http, scheme: basic, description: "Any user name, and the token as the password"}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    version: {name: version, in: path, required: true, schema: {type: integer, format: int64, minimum: 1}}
    region: {name: region, in: path, required: true, schema: {type: string}}
    repository: {name: repository, in: path, required: true, schema: {type: string}}
    model:
      {name: model, in: query, description: "NAME or NAME:VERSION. Else the default model, or the only one", schema: {type: string}}
    confidence:
      {name: confidence, in: query, description: The score that a box must exceed, schema: {type: number, minimum: 0, maximum: 1}}
    iou:
      {name: iou, in: query, description: The overlap above which the weaker box is dropped, schema: {type: number, minimum: 0, maximum: 1}}
    classes:
      {name: classes, in: query, description: The labels to report, explode: false, schema: {type: array, items: {type: string}}}
    headerLength:
      name: Inference-Header-Content-Length
      in: header
      description: The bytes of JSON before the binary tensors. With 0, the body is the model's one input
      schema: {type: integer, minimum: 0}
    contentEncoding: {name: Content-Encoding, in: header, schema: {type: string, enum: [gzip, deflate, identity]}}
    acceptEncoding: {name: Accept-Encoding, in: header, description: gzip and deflate are offered, schema: {type: string}}
  requestBodies:
    CanaryOrder:
      description: Only a start reads more than the version
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              version: {type: integer, description: "The running canary by default, or else the latest that is held back"}
              share_percent: {type: number, minimum: 0, maximum: 100, description: "10 by default, or 0 beside a shadow"}
              shadow: {type: array, items: {type: string}, description: Cameras}
              max_errors_percent: {type: number, default: 5}
              max_slowdown: {type: number, default: 2}
              max_latency_ms: {type: number, default: 0}
              min_samples: {type: integer, default: 20}
              timeout_ms: {type: number, default: 10000}
    Generate:
      required: true
      description: >-
        A member that has the name of an input is its data, as one value or an array. Any other is a request parameter.
        Those under `parameters` count in the same way
      content:
        application/json:
          schema: {type: object, additionalProperties: true, properties: {id: {type: string}, parameters: {type: object}}}
    Picture:
      required: true
      description: A JPEG or PNG file, under any Content-Type, or a form with one file under any name
      content:
        application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}
        multipart/form-data:
          schema:
            type: object
            properties:
              image: {$ref: "#/components/schemas/Bytes"}
              model: {type: string}
              confidence: {type: number}
              iou: {type: number}
              classes: {type: string}
    Infer:
      required: true
      content:
        application/json: {schema: {$ref: "#/components/schemas/InferRequest"}}
        application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}
    Index:
      content:
        application/json:
          schema: {type: object, properties: {ready: {type: boolean, description: List only the models that are served}}}
    Load:
      content:
        application/json:
          schema:
            type: object
            properties:
              parameters:
                type: object
                properties:
                  config: {type: string, description: A ModelConfig as JSON in place of the file}
                additionalProperties: {type: string, format: byte, description: "A file, under the key file:1/model.onnx. It needs config"}
    Unload:
      content:
        application/json:
          schema: {type: object, properties: {parameters: {type: object, properties: {unload_dependents: {type: boolean}}}}}
    Region:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [key, byte_size]
            properties:
              key: {type: string, example: /input0}
              offset: {$ref: "#/components/schemas/Count"}
              byte_size: {$ref: "#/components/schemas/Count"}
  responses:
    Canary:
      description: The version, after the act
      content: {application/json: {schema: {$ref: "#/components/schemas/Canary"}}}
    Canaries:
      description: By model and then by version
      content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Canary"}}}}
    Generate:
      description: A member for each output, which is an array unless it has one element
      content:
        application/json:
          schema:
            type: object
            required: [model_name, model_version]
            additionalProperties: true
            properties: {id: {type: string}, model_name: {type: string}, model_version: {type: string}}
    GenerateStream:
      description: >-
        An event for each response, whose data is the object that generate gives. After a failure, the last has only `error`
      content: {text/event-stream: {}}
    Done: {description: Done. There is no body}
    Error:
      description: >-
        400 a mistake in the request, 401 no token or an unknown one, 403 too low a role or a restricted API,
        404 an unknown name, 405 the wrong method, 500 the model failed, 501 not supported, 503 busy, stopping or not ready
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    Object: {description: An object, content: {application/json: {schema: {type: object}}}}
    Live:
      description: The server runs
      content: {application/json: {schema: {type: object, required: [live], properties: {live: {type: boolean}}}}}
    Ready:
      description: It is ready
      content: {application/json: {schema: {type: object, required: [ready], properties: {ready: {type: boolean}, name: {type: string}}}}}
    ServerMetadata: {description: The server, content: {application/json: {schema: {$ref: "#/components/schemas/ServerMetadata"}}}}
    ModelMetadata: {description: The model, content: {application/json: {schema: {$ref: "#/components/schemas/ModelMetadata"}}}}
    Config: {description: The config, content: {application/json: {schema: {$ref: "#/components/schemas/ModelConfig"}}}}
    Statistics:
      description: An entry for each ready version
      content:
        application/json:
          schema:
            type: object
            required: [model_stats]
            properties: {model_stats: {type: array, items: {$ref: "#/components/schemas/ModelStatistics"}}}
    Index: {description: The models, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/IndexEntry"}}}}}
    Regions: {description: The regions, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Region"}}}}}
    Infer:
      description: JSON, or JSON and then the binary outputs in its order
      headers:
        Inference-Header-Content-Length: {description: The bytes of JSON before the binary outputs, schema: {type: integer}}
      content:
        application/json: {schema: {$ref: "#/components/schemas/InferResponse"}}
        application/octet-stream: {schema: {$ref: "#/components/schemas/Bytes"}}
    Detect:
      description: A detector's objects, best first, or a classifier's label
      content:
        application/json:
          schema: {oneOf: [{$ref: "#/components/schemas/Detections"}, {$ref: "#/components/schemas/Classification"}]}
  schemas:
    Canary:
      type: object
      required: [model, version, serving_version, state]
      properties:
        model: {type: string}
        version: {type: integer}
        serving_version: {type: integer, description: 0 if none serves}
        state: {type: string, enum: [held, loading, running, rolled_back, promoted]}
        time: {type: string, format: date-time}
        cause: {type: string, description: Of a rollback}
        reason: {type: string}
        trial: {type: object, description: "Its plan, counts, latencies and the shadow's agreement"}
    Bytes: {type: string, format: binary}
    Count: {type: integer, minimum: 0}
    Shape: {type: array, maxItems: 32, items: {type: integer, format: int64}}
    Datatype: {type: string, enum: [BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64, FP16, BF16, FP32, FP64, BYTES]}
    Scalar: {anyOf: [{type: string}, {type: number}, {type: boolean}]}
    Detections:
      type: object
      required: [width, height, model, detections]
      additionalProperties: false
      properties:
        model_version: {type: string}
        width: {type: integer}
        height: {type: integer}
        model: {type: string}
        detections:
          type: array
          items:
            type: object
            required: [label, class_id, score, box]
            properties:
              label: {type: string}
              class_id: {type: integer}
              score: {type: number}
              box: {type: array, minItems: 4, maxItems: 4, items: {type: number}, description: "x1, y1, x2, y2 in pixels of the upright picture"}
    Classification:
      type: object
      required: [width, height, model, label, class_id, confidence]
      additionalProperties: false
      properties:
        model_version: {type: string}
        width: {type: integer}
        height: {type: integer}
        model: {type: string}
        label: {type: string}
        class_id: {type: integer}
        confidence: {type: number}
    ServerMetadata:
      type: object
      required: [name, version, extensions]
      additionalProperties: false
      properties:
        name: {type: string}
        version: {type: string}
        extensions: {type: array, items: {type: string}}
    ModelMetadata:
      type: object
      required: [name, versions, platform, inputs, outputs]
      additionalProperties: false
      properties:
        name: {type: string}
        versions: {type: array, items: {type: string}}
        platform: {type: string}
        inputs: {type: array, items: {$ref: "#/components/schemas/TensorMetadata"}}
        outputs: {type: array, items: {$ref: "#/components/schemas/TensorMetadata"}}
    TensorMetadata:
      type: object
      required: [name, datatype, shape]
      properties:
        name: {type: string}
        datatype: {$ref: "#/components/schemas/Datatype"}
        shape: {$ref: "#/components/schemas/Shape"}
    ModelConfig:
      type: object
      description: Triton's ModelConfig, with the names of config.pbtxt. 64-bit integers are numbers, and unset messages are left out
      required: [name, platform, backend, max_batch_size, input, output]
      properties:
        name: {type: string}
        platform: {type: string}
        backend: {type: string}
        max_batch_size: {type: integer}
        input: {type: array, items: {$ref: "#/components/schemas/ConfigTensor"}}
        output: {type: array, items: {$ref: "#/components/schemas/ConfigTensor"}}
    ConfigTensor:
      type: object
      required: [name, data_type, dims]
      properties:
        name: {type: string}
        data_type: {type: string, example: TYPE_FP32}
        dims: {$ref: "#/components/schemas/Shape"}
    InferRequest:
      type: object
      required: [inputs]
      properties:
        id: {type: string}
        parameters:
          type: object
          description: Those not listed go to the model. Names that start with triton_ are refused
          properties:
            priority: {$ref: "#/components/schemas/Count"}
            timeout: {type: integer, minimum: 0, description: Microseconds in the queue}
            sequence_id: {anyOf: [{$ref: "#/components/schemas/Count"}, {type: string}]}
            sequence_start: {type: boolean}
            sequence_end: {type: boolean}
            binary_data_output: {type: boolean}
          additionalProperties: {$ref: "#/components/schemas/Scalar"}
        inputs: {type: array, items: {$ref: "#/components/schemas/Tensor"}}
        outputs:
          type: array
          description: All of them, if it is absent or empty
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              parameters:
                type: object
                properties:
                  binary_data: {type: boolean}
                  classification: {type: integer, minimum: 0, description: "Give so many best classes, as value:index:label"}
                  shared_memory_region: {type: string}
                  shared_memory_byte_size: {$ref: "#/components/schemas/Count"}
                  shared_memory_offset: {$ref: "#/components/schemas/Count"}
    InferResponse:
      type: object
      required: [model_name, model_version, outputs]
      additionalProperties: false
      properties:
        id: {type: string}
        model_name: {type: string}
        model_version: {type: string}
        parameters: {type: object, additionalProperties: {$ref: "#/components/schemas/Scalar"}}
        outputs: {type: array, items: {$ref: "#/components/schemas/Tensor"}}
    Tensor:
      type: object
      description: An input has exactly one of data, binary_data_size and shared_memory_region
      required: [name, datatype, shape]
      properties:
        name: {type: string}
        datatype: {$ref: "#/components/schemas/Datatype"}
        shape: {$ref: "#/components/schemas/Shape"}
        data: {type: array, items: {}, description: Row-major. A request may nest it. NaN and Infinity are bare words}
        parameters:
          type: object
          properties:
            binary_data_size: {$ref: "#/components/schemas/Count"}
            content_type: {type: string, description: With base64 the elements of a BYTES input are decoded}
            shared_memory_region: {type: string}
            shared_memory_byte_size: {$ref: "#/components/schemas/Count"}
            shared_memory_offset: {$ref: "#/components/schemas/Count"}
    Duration:
      type: object
      required: [count, ns]
      properties:
        count: {$ref: "#/components/schemas/Count"}
        ns: {$ref: "#/components/schemas/Count"}
    ModelStatistics:
      type: object
      required: [name, version, last_inference, inference_count, execution_count, inference_stats, response_stats, batch_stats, memory_usage]
      additionalProperties: false
      properties:
        name: {type: string}
        version: {type: string}
        last_inference: {type: integer, description: Milliseconds since 1970}
        inference_count: {$ref: "#/components/schemas/Count"}
        execution_count: {$ref: "#/components/schemas/Count"}
        inference_stats:
          type: object
          required: [success, fail, queue, compute_input, compute_infer, compute_output, cache_hit, cache_miss]
          additionalProperties: {$ref: "#/components/schemas/Duration"}
        response_stats: {type: object}
        batch_stats:
          type: array
          items:
            type: object
            required: [batch_size, compute_input, compute_infer, compute_output]
            properties: {batch_size: {$ref: "#/components/schemas/Count"}}
            additionalProperties: {$ref: "#/components/schemas/Duration"}
        memory_usage: {type: array, items: {type: object}}
    IndexEntry:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {type: string}
        version: {type: string, minLength: 1}
        state: {type: string, enum: [READY, UNAVAILABLE, LOADING, UNLOADING, UNKNOWN]}
        reason: {type: string, minLength: 1}
    Region:
      type: object
      required: [name, key, offset, byte_size]
      additionalProperties: false
      properties:
        name: {type: string}
        key: {type: string}
        offset: {$ref: "#/components/schemas/Count"}
        byte_size: {$ref: "#/components/schemas/Count"}
