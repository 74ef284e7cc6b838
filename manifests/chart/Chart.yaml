apiVersion: v2
name: kvcache-operator
description: Runs pooled Mooncake KV-cache stores on Kubernetes
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.30.0-0"
keywords: [kv-cache, mooncake, vllm, sglang]
