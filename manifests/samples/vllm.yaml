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
          image: docker.io/vllm/vllm-openai:v0.29.0
          args: [Qwen/Qwen2.5-72B-Instruct, --tensor-parallel-size=4]
          resources:
            limits: {nvidia.com/gpu: 4}
