# The Keycloak operator runs spec.image, or the image in a variable. An import runs the image of its Keycloak.
source:
  repository: github.com/keycloak/keycloak-k8s-resources
  version: 26.0.0
  files: [kubernetes/kubernetes.yml]
operator: keycloak-operator
rules:
  - for: {group: k8s.keycloak.org, kind: Keycloak}
    images:
      - resource.spec.?image.orValue(operator.env.RELATED_IMAGE_KEYCLOAK)
  - for: {group: k8s.keycloak.org, kind: KeycloakRealmImport}
    images:
      - |
        cluster.objects('k8s.keycloak.org', 'Keycloak').filter(k, k.metadata.name == resource.spec.keycloakCRName)
          .map(k, k.?spec.?image.orValue(operator.env.RELATED_IMAGE_KEYCLOAK))
---
tests:
  - name: the variable names the default
    operator: &operator {image: 'quay.io/keycloak/keycloak-operator:26.0.0', env: {RELATED_IMAGE_KEYCLOAK: 'quay.io/keycloak/keycloak:26.0.0'}}
    resource: {apiVersion: k8s.keycloak.org/v2alpha1, kind: Keycloak}
    images: ['quay.io/keycloak/keycloak:26.0.0']
  - name: an import follows its server
    operator: *operator
    objects: [{apiVersion: k8s.keycloak.org/v2alpha1, kind: Keycloak, metadata: {name: login}, spec: {image: 'example.com/keycloak:1'}}]
    resource: {apiVersion: k8s.keycloak.org/v2alpha1, kind: KeycloakRealmImport, spec: {keycloakCRName: login}}
    images: ['example.com/keycloak:1']
