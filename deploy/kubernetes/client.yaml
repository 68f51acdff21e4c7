# A pod that uses its node's daemon. It asks for no GPU, and needs no driver.
apiVersion: v1
kind: Pod
metadata:
  name: vyre-example
  namespace: vyre
spec:
  restartPolicy: OnFailure
  securityContext:
    supplementalGroups: [65532] # The socket's group.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          namespaces: [vyre]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: vyred
  tolerations:
    - key: nvidia.com/gpu
      operator: Exists
  containers:
    - name: example
      image: vyre:0.1.0
      command: [python3, -c, "import vyre; print((vyre.arange(1000) * 2).sum().item())"]
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        # The folder and not the socket, since a restart of the daemon replaces that.
        - {name: sockets, mountPath: /run/vyre, readOnly: true}
  volumes:
    - name: sockets
      hostPath: {path: /run/vyre, type: Directory}
