# Written by charts/generate.py. Edit the Python source instead.
{{ include "muster.refuseOthers" . -}}
{{ $values := include "muster.values" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
data:
  config.yaml: {{ toJson $values.config | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-files
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
data: {{ $values.files | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  selector:
    app.kubernetes.io/name: muster
    app.kubernetes.io/component: controller
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
  - name: metrics
    port: 8080
    targetPort: metrics
  - name: api
    port: 9444
    targetPort: api
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: controller
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  replicas: {{ $values.replicas | toJson }}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/component: controller
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/component: controller
      annotations:
        muster/settings: {{ list $values.config $values.files | toJson | sha256sum | toJson }}
        prometheus.io/scrape: 'true'
        prometheus.io/port: '8080'
    spec:
      serviceAccountName: muster
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: muster
                  app.kubernetes.io/component: controller
              matchLabelKeys:
              - pod-template-hash
      nodeSelector: {{ $values.nodeSelector | toJson }}
      tolerations: {{ $values.tolerations | toJson }}
      priorityClassName: {{ $values.priorityClassName | toJson }}
      imagePullSecrets: {{ $values.imagePullSecrets | toJson }}
      containers:
      - name: controller
        image: {{ required "set `image` to one built from the Dockerfile" $values.image | toJson }}
        imagePullPolicy: {{ $values.imagePullPolicy | toJson }}
        args:
        - controller
        - --config=/etc/muster/config.yaml
        - --log-format=json
        - --listen=:8080
        - --webhook=:9443
        - --webhook-service={{ .Release.Namespace }}/muster
        - --aggregated-api=:9444
        env:
        - name: TMPDIR
          value: /scratch
        - name: MUSTER_HISTORY_URL
          valueFrom:
            secretKeyRef:
              name: {{ $values.historySecret | toJson }}
              key: url
              optional: true
        envFrom:
        - secretRef:
            name: {{ $values.clearmlSecret | toJson }}
            optional: true
        ports:
        - name: metrics
          containerPort: 8080
        - name: webhook
          containerPort: 9443
        - name: api
          containerPort: 9444
        resources: {{ $values.resources | toJson }}
        startupProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 120
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 3
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: settings
          mountPath: /etc/muster
          readOnly: true
        - name: scratch
          mountPath: /scratch
      volumes:
      - name: settings
        projected:
          sources:
          - configMap:
              name: muster
          - configMap:
              name: muster-files
      - name: scratch
        emptyDir:
          medium: Memory
          sizeLimit: 16Mi
