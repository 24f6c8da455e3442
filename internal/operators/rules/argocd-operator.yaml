# The Argo CD operator pins its defaults by digest. Each is a string of its program, and only its own repository has it.
source:
  repository: github.com/argoproj-labs/argocd-operator
  version: v0.18.0
  files: [common/defaults.go, common/keys.go, controllers/argocd/util.go, controllers/argocd/image_updater.go, controllers/argoutil/resource.go]
operator: argocd-operator
rules:
  - for: {group: argoproj.io, kind: ArgoCD}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(ha, spec.?ha.?enabled.orValue(false),
          // Each part: whether it runs, its image, its version, its variable and its default repository.
          ([
            [true, spec.?image, spec.?version, 'ARGOCD_IMAGE', 'quay.io/argoproj/argocd'],
            [spec.?redis.?enabled.orValue(true) && !spec.?redis.?remote.hasValue(), spec.?redis.?image, spec.?redis.?version,
              ha ? 'ARGOCD_REDIS_HA_IMAGE' : 'ARGOCD_REDIS_IMAGE', 'public.ecr.aws/docker/library/redis'],
            [ha, spec.?ha.?redisProxyImage, spec.?ha.?redisProxyVersion, 'ARGOCD_REDIS_HA_PROXY_IMAGE', 'public.ecr.aws/docker/library/haproxy'],
            [has(spec.sso), spec.?sso.?dex.?image, spec.?sso.?dex.?version, 'ARGOCD_DEX_IMAGE', 'ghcr.io/dexidp/dex']
          ] + ['repo', 'applicationSet', 'notifications'].map(p,
            [p in spec, spec[?p].?image.or(spec.?image), spec[?p].?version.or(spec.?version), 'ARGOCD_IMAGE', 'quay.io/argoproj/argocd'])
          ).filter(part, part[0]).map(part,
            cel.bind(variable, operator.env[?part[3]],
            cel.bind(repository, part[1].or(part[3] == 'ARGOCD_IMAGE' ? variable.optMap(i, repositoryOf(i)) : optional.none()).orValue(part[4]),
              part[2].hasValue() ? repository + (part[2].value().contains(':') ? '@' : ':') + part[2].value()
              : variable.hasValue() && !part[1].hasValue() ? variable.value()
              : some(registry.existing(operator.strings('sha256:[0-9a-f]{64}').map(digest, repository + '@' + digest))))))
        ))
      - |
        !resource.spec.?server.?enableRolloutsUI.orValue(false) ? []
          : operator.env.?ARGOCD_EXTENSION_IMAGE.orValue(one(operator.strings(r'\S+/argocd-extension-installer:\S+')))
      - |
        !resource.spec.?imageUpdater.?enabled.orValue(false) ? [] : operator.env.?ARGOCD_IMAGE_UPDATER_IMAGE.orValue(
          some(registry.existing(operator.strings(r'v\d\.\d+\.\d+').map(v, 'quay.io/argoprojlabs/argocd-image-updater:' + v))))
      - "has(resource.spec.argoCDAgent) ? unknown('the images of the Argo CD agent are not known') : []"
---
tests:
  - name: each digest finds its repository
    operator:
      image: &self quay.io/argoprojlabs/argocd-operator:v0.18.0
      strings:
        - sha256:1111111111111111111111111111111111111111111111111111111111111111
        - sha256:2222222222222222222222222222222222222222222222222222222222222222
    registry: &images
      - quay.io/argoproj/argocd@sha256:1111111111111111111111111111111111111111111111111111111111111111
      - public.ecr.aws/docker/library/redis@sha256:2222222222222222222222222222222222222222222222222222222222222222
    resource: {apiVersion: argoproj.io/v1beta1, kind: ArgoCD}
    images: *images
  - name: versions and variables replace them
    operator: {image: *self, env: {ARGOCD_REDIS_IMAGE: 'example.com/redis:8'}}
    resource: {apiVersion: argoproj.io/v1beta1, kind: ArgoCD, spec: {version: v3.3.0, repo: {replicas: 2}, sso: {provider: dex, dex: {version: v2.43.0}}}}
    images: ['quay.io/argoproj/argocd:v3.3.0', 'example.com/redis:8', 'ghcr.io/dexidp/dex:v2.43.0']
