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
    [daemon]
    # A client's pod lists this group in its supplementalGroups.
    socket_group = 65532
    # Together these leave 2 GiB of the container's memory limit to the daemon and its compilers.
    swap = 4GiB
    host_memory = 2GiB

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
      # Unless NVIDIA's runtime is the nodes' default, name its class, as the device plugin's pods do.
      # runtimeClassName: nvidia
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Either label will do. The device plugin sets neither: see docs/clusters.md.
            nodeSelectorTerms:
              - matchExpressions: # From NVIDIA's GPU Operator, or by hand.
                  - {key: nvidia.com/gpu.present, operator: In, values: ["true"]}
              - matchExpressions: # From Node Feature Discovery.
                  - {key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}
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
            requests: {cpu: "1", memory: 8Gi}
            limits: {nvidia.com/gpu: 1, memory: 8Gi}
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
