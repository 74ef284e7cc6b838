# Health checks for Argo CD, as a patch of its ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file manifests/argocd/health.yaml
data:
  resource.customizations.health.kvcache-operator.io_KVCacheBackend: &health |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not reported on this spec yet"}
    end
    local healthOfPhase = {Ready = "Healthy", Degraded = "Degraded", Error = "Degraded"}
    return {status = healthOfPhase[status.phase] or "Progressing", message = status.phaseMessage}
  resource.customizations.health.kvcache-operator.io_KVCachePool: *health
  resource.customizations.health.kvcache-operator.io_KVCachePoolBinding: *health
