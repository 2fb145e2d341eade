# kubectl apply -k deploy/kubernetes, once the secret that docs/operations.md describes exists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - workers.yaml
  - services.yaml
labels:
  - pairs:
      app.kubernetes.io/name: visitor-stitch
    includeSelectors: true
images:
  - name: visitor-stitch
    newName: visitor-stitch # where you pushed it
    newTag: 0.1.0
# A change here renames the ConfigMap, and so restarts the workers one by one.
configMapGenerator:
  - name: stitch-settings
    literals:
      - STITCH_BROKER=kafka:9092
      # For the site's first start. `stitch rollout` changes the model afterwards.
      - STITCH_MODEL=logins-only
