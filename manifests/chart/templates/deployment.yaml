apiVersion: apps/v1
kind: Deployment
metadata:
  name: kvcache-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "kvcache.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "kvcache.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: kvcache-operator
      {{- with include "kvcache.pullSecrets" . }}
      imagePullSecrets:
        {{- range splitList "," . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- if not .Values.platformAssignsUser }}
        runAsUser: {{ .Values.runAsUser | default 65532 | int64 }}
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "kvcache.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/kvcache-operator]
          args:
            - --namespace={{ .Release.Namespace }}
            - --store-namespace={{ .Values.store.namespace }}
            - --supervisor-image={{ include "kvcache.image" . }}
            {{- with include "kvcache.pullSecrets" . }}
            - --supervisor-pull-secrets={{ . }}
            {{- end }}
            {{- with .Values.store.defaultImage }}
            - --default-store-image={{ . }}
            {{- end }}
            {{- with .Values.monitoring.namespaces }}
            - --monitoring-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.clusterDomain }}
            - --cluster-domain={{ . }}
            {{- end }}
            {{- if .Values.platformAssignsUser }}
            - --platform-assigns-user
            {{- end }}
            - --webhook-address=:{{ .Values.webhook.port }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The webhook keeps answering while its address leaves the Service.
            preStop:
              sleep: {seconds: 3}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "kvcache.selector" . | nindent 14 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kvcache-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kvcache.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kvcache.selector" . | nindent 6 }}
{{- end }}
