# Replicas for the whole cluster. First:
#   kubectl create secret generic edge0 --from-literal=api-key="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: edge0
spec:
  replicas: 2
  selector:
    matchLabels: { app: edge0 }
  template:
    metadata:
      labels: { app: edge0 }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: edge0
          image: edge0:0.1.0
          args:
            - serve
            - --model=ibm-granite/granite-3.1-1b-a400m-instruct
            - --listen=0.0.0.0:50051
            - --api-key-file=/secrets/api-key
            - --lock-models
            - --drain-timeout=20
          ports:
            - { name: grpc, containerPort: 50051 }
          startupProbe:
            grpc: { port: 50051, service: edge0.v1.Edge0 }
            periodSeconds: 5
            failureThreshold: 360 # the first start downloads and converts the model
          readinessProbe:
            grpc: { port: 50051, service: edge0.v1.Edge0 }
            timeoutSeconds: 5
          livenessProbe:
            grpc: { port: 50051 }
            timeoutSeconds: 5
          # The memory budget and the thread count follow these limits.
          resources:
            limits: { cpu: "2", memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: secrets, mountPath: /secrets, readOnly: true }
      volumes:
        - name: models
          emptyDir: {}
        - name: secrets
          secret: { secretName: edge0 }
---
# Headless, so that HAProxy sees each replica and can keep a conversation on one.
apiVersion: v1
kind: Service
metadata:
  name: edge0
spec:
  clusterIP: None
  selector: { app: edge0 }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
