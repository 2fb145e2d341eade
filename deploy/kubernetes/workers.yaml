apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stitch
spec:
  serviceName: stitch-workers
  replicas: 2
  podManagementPolicy: Parallel
  minReadySeconds: 30
  template:
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add STITCH_* variables of its own, for the services.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: visitor-stitch
      containers:
        - name: worker
          image: visitor-stitch
          args: [worker]
          env:
            - name: STITCH_HTTP
              value: 0.0.0.0:6066
            # Otherwise it starts a thread for each of the node's cores.
            - name: STITCH_THREADS
              value: "2"
          envFrom:
            - configMapRef:
                name: stitch-settings
            - secretRef:
                name: stitch-secrets
          ports:
            - name: http
              containerPort: 6066
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          # Lenient: a first start compiles for minutes, and a restart would begin that again.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 9
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: files, mountPath: /etc/stitch, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        # For the files that --tls-ca, --tls-cert and --tls-key name.
        - name: files
          secret:
            secretName: stitch-files
            optional: true
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stitch
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: visitor-stitch
