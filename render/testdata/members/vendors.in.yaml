apiVersion: kvcache-operator.io/v1alpha1
kind: KVCacheBackend
metadata: {name: store}
spec:
  connection:
    managed:
      members:
        - name: cann
          medium: VRAM
          capacityPerMember: 16Gi
          transport: {protocol: CANN}
          runtimeClassName: ascend
          resources: {limits: {huawei.com/Ascend910: 1}}
          hostPaths:
            - {path: /usr/local/Ascend/driver, type: Directory, readOnly: true}
            - {path: /etc/hccn.conf, mountPath: /opt/hccn.conf, type: File}
        - {name: rocm, medium: VRAM, capacityPerMember: 16Gi, transport: {protocol: ROCM}, securityContext: {runAsUser: 0}}
        - {name: musa, medium: VRAM, capacityPerMember: 16Gi, transport: {protocol: MUSA}, securityContext: {privileged: true}}
        - {name: maca, capacityPerMember: 16Gi, transport: {protocol: MACA}}
