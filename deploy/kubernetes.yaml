# An application, "shop", with riband beside it. Replace both images, and "shop" with your name.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
# Only riband's container gets the token.
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: riband-discovery
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shop-riband-discovery
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: riband-discovery
subjects:
  - kind: ServiceAccount
    name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-riband
data:
  application.yml: |
    riband:
      discovery:
        kubernetes:
          enabled: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: shop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shop
    spec:
      serviceAccountName: shop
      # The application's time to stop, and then riband's.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: riband
          image: riband:0.1.0
          # A native sidecar starts before the application and stops after it.
          restartPolicy: Always
          args:
            - proxy
            - --config=/etc/riband/application.yml
            - --threads=1
            # The kubelet probes the pod's address. Calls are still taken on loopback only.
            - --admin=0.0.0.0:7071
          ports:
            - name: riband-admin
              containerPort: 7071
          startupProbe:
            httpGet: {path: /healthz, port: 7071}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: 7071}
          livenessProbe:
            httpGet: {path: /healthz, port: 7071}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # With no subPath, a change to the ConfigMap arrives, and riband reloads.
            - {name: riband-config, mountPath: /etc/riband, readOnly: true}
            - name: riband-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      containers:
        - name: shop
          image: shop:1.0.0
          env:
            - {name: HTTP_PROXY, value: "http://127.0.0.1:7070"}
            - {name: http_proxy, value: "http://127.0.0.1:7070"}
            # riband answers 404 for a host that is no service, so list any others here.
            - {name: NO_PROXY, value: "localhost,127.0.0.1,.svc,.cluster.local"}
            - {name: no_proxy, value: "localhost,127.0.0.1,.svc,.cluster.local"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: riband-config
          configMap:
            name: shop-riband
        - name: riband-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef:
                        fieldPath: metadata.namespace
