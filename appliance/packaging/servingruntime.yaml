# Gantry as a KServe runtime. This has never run on a cluster: see docs/remote.md.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: gantry
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # The storageUri of an InferenceService must be a whole model repository, as `gantry model add` writes it.
  supportedModelFormats:
    - name: gantry
      version: "1"
      autoSelect: true
  protocolVersions:
    - v2
    - grpc-v2
  containers:
    - name: kserve-container
      # Replace this with the name under which you pushed the image of the Containerfile.
      image: gantry:latest
      args:
        - serve
        - --model-repository=/mnt/models
        - --http-address=0.0.0.0
        - --http-port=8080
        - --grpc-address=0.0.0.0
        - --grpc-port=9000
        - --metrics-port=8002
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
      resources:
        requests:
          cpu: "2"
          memory: 2Gi
        limits:
          memory: 4Gi
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
