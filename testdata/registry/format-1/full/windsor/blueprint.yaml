apiVersion: blueprints.windsorcli.dev/v1alpha1
kind: Blueprint
metadata: {name: windsor}
sources:
  - {name: platform, url: "https://git.example.test/platform", ref: {branch: main}}
kustomize:
  - name: site
    path: site
    substitutions: {region: north}
  - {name: platform, path: base, source: platform}
