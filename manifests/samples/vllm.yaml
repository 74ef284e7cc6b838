# An engine that uses the Binding of quickstart.yaml. The webhook adds the connector and its settings.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  namespace: team-a
spec:
  replicas: 2
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels:
        app: chat
        kvcache-operator.io/inject: "true"
      annotations:
        kvcache-operator.io/binding: chat
        kvcache-operator.io/engine: vLLM
    spec:
      containers:
        - name: vllm
          image: docker.io/vllm/vllm-openai:v0.35.0
          args: [Qwen/Qwen2.5-72B-Instruct, --tensor-parallel-size=4]
          resources:
            limits: {nvidia.com/gpu: 4}
          ports:
            - {name: http, containerPort: 8000} # The chart's PodMonitor scrapes the port of this name.
          readinessProbe:
            httpGet: {path: /health, port: http}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm} # The four ranks talk through it.
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
