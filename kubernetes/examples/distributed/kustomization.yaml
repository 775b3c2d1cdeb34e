# Two dist_sync workers as an Indexed Job, with their scheduler and parameter server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - coordinator.yaml
patches:
  - path: workers.yaml
configMapGenerator:
  - name: dist-sync
    literals:
      - DMLC_PS_ROOT_URI=coordinator-0.coordinator
      - DMLC_PS_ROOT_PORT=9000
      - DMLC_NUM_SERVER=1
      - DMLC_NUM_WORKER=2
