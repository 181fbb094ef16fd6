# A lab job with edge0 as a native sidecar (Kubernetes 1.29 or later). The job starts once the
# model is ready, and the sidecar stops when the job ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: lab-job
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: edge0
          image: edge0:0.1.0
          restartPolicy: Always # makes it a sidecar
          args: [serve, --model, ibm-granite/granite-3.1-1b-a400m-instruct, --drain-timeout, "20"]
          # edge0 listens on the pod's loopback, which the kubelet's gRPC probes cannot reach.
          startupProbe:
            exec: { command: [edge0, health] }
            timeoutSeconds: 10
            periodSeconds: 5
            failureThreshold: 360 # the first start downloads and converts the model
          livenessProbe:
            exec: { command: [edge0, health, --live] }
            timeoutSeconds: 10
            periodSeconds: 30
          # The memory budget and the thread count follow these limits.
          resources:
            limits: { cpu: "2", memory: 2Gi }
          securityContext: &locked-down
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models }
      containers:
        - name: job # put your own image and command here
          image: edge0:0.1.0
          args: [run, --server, "localhost:50051", "A board reboots under load. What do I check?"]
          securityContext: *locked-down
      volumes:
        - name: models
          emptyDir: {} # a persistent volume keeps the model between jobs
