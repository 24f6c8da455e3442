version: "2"

run:
  timeout: 45m
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports go one way. A layer may import its own packages and those of the
    # layers before it; docs/architecture.md has the same table. A new package
    # can be imported once it is listed here.
    depguard:
      rules:
        words:
          files: ["**/internal/object/**", "**/internal/redact/**", "**/internal/yamlfile/**", "**/internal/diff/**", "**/internal/memo/**", "**/internal/jsonlimit/**", "**/internal/outfile/**", "**/internal/shortlist/**", "!$test"]
          list-mode: lax
          deny: &later [{pkg: github.com/bundle/bundle, desc: it is in a later layer}]
          allow: [
            &object github.com/bundle/bundle/internal/object,
            &redact github.com/bundle/bundle/internal/redact,
            &yamlfile github.com/bundle/bundle/internal/yamlfile,
            &diff github.com/bundle/bundle/internal/diff,
            &memo github.com/bundle/bundle/internal/memo,
            &jsonlimit github.com/bundle/bundle/internal/jsonlimit,
            &outfile github.com/bundle/bundle/internal/outfile,
            &shortlist github.com/bundle/bundle/internal/shortlist,
          ]
        registries:
          files: ["**/internal/transport/**", "**/pkg/oci/**", "**/internal/registrylock/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist,
            &transport github.com/bundle/bundle/internal/transport,
            &oci github.com/bundle/bundle/pkg/oci,
            &registrylock github.com/bundle/bundle/internal/registrylock,
          ]
        release:
          files: ["**/pkg/sign/**", "**/internal/sigset/**", "**/pkg/release/**", "**/pkg/airgap/**", "**/internal/patch/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist, *transport, *oci, *registrylock,
            &sign github.com/bundle/bundle/pkg/sign,
            &sigset github.com/bundle/bundle/internal/sigset,
            &release github.com/bundle/bundle/pkg/release,
            &patch github.com/bundle/bundle/internal/patch,
            &airgap github.com/bundle/bundle/pkg/airgap,
          ]
        source:
          files: ["**/pkg/blueprint/**", "**/internal/lock/**", "**/internal/source/**", "**/internal/chart/**", "**/internal/olm/**", "**/internal/evidence/**", "**/internal/upstream/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist, *transport, *oci, *registrylock, *sign, *sigset, *release, *patch, *airgap,
            &blueprint github.com/bundle/bundle/pkg/blueprint,
            &lock github.com/bundle/bundle/internal/lock,
            &source github.com/bundle/bundle/internal/source,
            &chart github.com/bundle/bundle/internal/chart,
            &olm github.com/bundle/bundle/internal/olm,
            &evidence github.com/bundle/bundle/internal/evidence,
            &upstream github.com/bundle/bundle/internal/upstream,
          ]
        rendering:
          files: ["**/internal/images/**", "**/internal/imagescan/**", "**/internal/operators/**", "**/internal/render/**", "**/internal/redirect/**", "**/internal/emit/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist, *transport, *oci, *registrylock, *sign, *sigset, *release, *patch, *airgap, *blueprint, *lock,
            *source, *chart, *olm, *evidence, *upstream,
            &images github.com/bundle/bundle/internal/images,
            &imagescan github.com/bundle/bundle/internal/imagescan,
            &operators github.com/bundle/bundle/internal/operators,
            &render github.com/bundle/bundle/internal/render,
            &redirect github.com/bundle/bundle/internal/redirect,
            &emit github.com/bundle/bundle/internal/emit,
          ]
        connected-side:
          files: ["**/pkg/pack/**", "**/internal/inspect/**", "**/internal/scaffold/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist, *transport, *oci, *registrylock, *sign, *sigset, *release, *patch, *airgap, *blueprint, *lock,
            *source, *chart, *olm, *evidence, *upstream, *images, *imagescan, *operators, *render, *redirect, *emit,
            &pack github.com/bundle/bundle/pkg/pack,
            &inspect github.com/bundle/bundle/internal/inspect,
            &scaffold github.com/bundle/bundle/internal/scaffold,
          ]
        site:
          files: ["**/internal/serve/**", "**/internal/nodes/**", "**/internal/kube/**", "**/internal/cluster/**", "**/pkg/flux/**", "!$test"]
          list-mode: lax
          deny: *later
          allow: [
            *object, *redact, *yamlfile, *diff, *memo, *jsonlimit, *outfile, *shortlist, *transport, *oci, *registrylock, *sign, *sigset, *release, *patch, *airgap, *blueprint, *lock,
            *scaffold, *source, *chart, *olm, *evidence, *upstream, *images, *imagescan, *operators, *render, *redirect, *emit, *pack, *inspect,
            &serve github.com/bundle/bundle/internal/serve,
            &nodes github.com/bundle/bundle/internal/nodes,
            &kube github.com/bundle/bundle/internal/kube,
            &cluster github.com/bundle/bundle/internal/cluster,
            &flux github.com/bundle/bundle/pkg/flux,
          ]
        cli:
          files: ["$all", "!**/cmd/bundle/**"]
          deny:
            - {pkg: github.com/urfave/cli, desc: only cmd/bundle parses flags}
        product:
          files: ["**/cmd/**", "**/pkg/**", "**/internal/**", "!**/internal/lab/**", "!$test"]
          deny:
            - {pkg: github.com/bundle/bundle/internal/lab, desc: the lab is for tests}
        lab:
          files: ["**/internal/lab/**"]
          list-mode: lax
          allow: [github.com/bundle/bundle/internal/lab]
          deny:
            - {pkg: github.com/bundle/bundle, desc: the lab judges the product and shares no code with it}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
