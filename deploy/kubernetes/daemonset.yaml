# A daemon on each GPU node, with its socket in the node's /run/vyre.
apiVersion: v1
kind: Namespace
metadata:
  name: vyre
  labels:
    # The baseline level bars hostPath and hostPID.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: vyred
  namespace: vyre
data:
  vyred.ini: |
    # A client's pod lists this group in its supplementalGroups.
    [daemon]
    socket_group = 65532

    # Each container is a tenant, whichever user it runs as.
    [tenant default]
    split = cgroup
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: vyred
  namespace: vyre
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vyred
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vyred
    spec:
      hostPID: true # To read its clients' cgroups.
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      securityContext:
        # A client with this user would be an administrator of the daemon.
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: own-folders # The kubelet makes them for root.
          image: vyre:0.1.0
          command: [chown, "65532:65532", /run/vyre, /var/cache/vyre]
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: sockets, mountPath: /run/vyre}
            - {name: cache, mountPath: /var/cache/vyre}
      containers:
        # For each further GPU, repeat this with another name, socket and cache folder.
        - name: vyred
          image: vyre:0.1.0
          command: [vyred, --device, gpu, --cache-dir, /var/cache/vyre/0]
          env:
            - {name: VYRE_SOCKET, value: /run/vyre/vyre.sock}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility,graphics"}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {nvidia.com/gpu: 1}
          readinessProbe:
            exec: &healthy
              command: [sh, -c, "vyre-client metrics | grep -qx 'vyre_healthy 1'"]
            timeoutSeconds: 5
          livenessProbe:
            exec: *healthy
            initialDelaySeconds: 30
            timeoutSeconds: 5
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /run/vyre}
            - {name: cache, mountPath: /var/cache/vyre}
            - {name: config, mountPath: /etc/vyre, readOnly: true}
        # Leave this out if nothing scrapes it.
        - name: exporter
          image: vyre:0.1.0
          command: [vyre-exporter, --listen, "0.0.0.0:9477"]
          ports:
            - {name: metrics, containerPort: 9477}
          securityContext: *confined
          volumeMounts:
            - {name: sockets, mountPath: /run/vyre, readOnly: true}
      volumes:
        - name: sockets
          hostPath: {path: /run/vyre, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/cache/vyre, type: DirectoryOrCreate}
        - name: config
          configMap: {name: vyred}
---
# The exporter has no authentication, so only Prometheus's namespace may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: vyred
  namespace: vyre
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: vyred
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
