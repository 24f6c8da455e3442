# The Kiali operator runs Kiali in its own version, unless the resource names another.
source:
  repository: github.com/kiali/kiali-operator
  version: v2.29.0
  files: [playbooks/kiali-default-supported-images.yml, roles/default/kiali-deploy/tasks/main.yml]
operator: kiali-operator
rules:
  - for: {group: kiali.io, kind: Kiali}
    images:
      - |
        cel.bind(own, resource.spec.?deployment.orValue({}),
        cel.bind(release, resource.spec.?version.orValue('default'),
        cel.bind(version, own.?image_version.orValue(release),
          version == 'lastrelease' ? unknown('the operator asks GitHub for the last release; set spec.deployment.image_version')
          : (has(own.image_name) || has(own.image_version) ? optional.none() : operator.env[?'RELATED_IMAGE_kiali_' + release.replace('.', '_')])
              .orValue(own.?image_name.orValue('quay.io/kiali/kiali') + own.?image_digest.optMap(algorithm, '@' + algorithm).orValue('')
                + ':' + (version in ['default', 'operator_version'] ? operator.tag : version))
        )))
---
tests:
  - name: Kiali has the operator's version
    operator: &operator {image: 'quay.io/kiali/kiali-operator:v2.29.0'}
    resource: {apiVersion: kiali.io/v1alpha1, kind: Kiali, spec: {version: default}}
    images: ['quay.io/kiali/kiali:v2.29.0']
  - name: an older release
    operator: *operator
    resource: {apiVersion: kiali.io/v1alpha1, kind: Kiali, spec: {version: v2.22}}
    images: ['quay.io/kiali/kiali:v2.22']
  - name: the last release is a question
    operator: *operator
    resource: {apiVersion: kiali.io/v1alpha1, kind: Kiali, spec: {deployment: {image_version: lastrelease}}}
    question: asks GitHub
