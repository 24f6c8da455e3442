# Operators that no rule knows. The fields are those of a built-in rule's test, and:
#   schema    a sample of the kind's spec, from which its CRD is made
#   include   the blueprint's images.include
#   by        what is to have answered
- name: the resource names its image
  operator: &plain {image: 'r.example.test/db/operator:1.5.0'}
  schema: &database {image: x, version: x, replicas: 1}
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: 'r.example.test/db/server:16', version: '16'}}
  images: ['r.example.test/db/server:16']
  by: manifests
- name: the program adds a sidecar to that, and its overridden default stays behind
  operator: {<<: *plain, strings: ['r.example.test/db/server:17', 'r.example.test/db/log-shipper:2.0', 'r.example.test/db/operator:dev']}
  schema: *database
  registry: ['r.example.test/db/server:17', 'r.example.test/db/operator:dev']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: 'mirror.example.test/db/server:16'}}
  images: ['mirror.example.test/db/server:16', 'r.example.test/db/log-shipper:2.0']
  by: operator's image
- name: the default is a whole string of the program
  operator: {<<: *plain, strings: ['r.example.test/db/server:17', 'r.example.test/db/gone:1', 'localhost:8080']}
  schema: *database
  resource: &empty {apiVersion: db.example.test/v1, kind: Database, spec: {replicas: 3}}
  images: ['r.example.test/db/server:17']
- name: a sidecar that needs a login is a question
  operator: {<<: *plain, strings: ['r.example.test/db/server:17', 'r.example.test/db/private-agent:1']}
  schema: *database
  registry: ['r.example.test/db/server:17']
  resource: *empty
  question: names r.example.test/db/private-agent:1, and its registry asks for a login
- name: the default is a short name on Docker Hub
  operator: {<<: *plain, strings: ['postgres:17.2']}
  schema: *database
  resource: *empty
  images: ['docker.io/library/postgres:17.2']
- name: a helper's image does not stand for the server's
  operator: {<<: *plain, strings: ['busybox:1.36', 'r.example.test/db/metrics-exporter:1.0']}
  schema: *database
  registry: ['busybox:1.36', 'r.example.test/db/metrics-exporter:1.0']
  resource: *empty
  question: none of this says what the resource itself runs
- name: nor does a sidecar that the resource names
  operator: *plain
  schema: *database
  registry: ['r.example.test/shop/agent:1']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {sidecars: [{name: agent, image: 'r.example.test/shop/agent:1'}]}}
  question: none of this says what the resource itself runs
- name: the default does not answer for another version
  operator: {<<: *plain, strings: ['r.example.test/db/server:17.1']}
  schema: *database
  registry: ['r.example.test/db/server:17.1']
  resource: &versioned {apiVersion: db.example.test/v1, kind: Database, spec: {version: '16.3'}}
  question: no image was found for version 16.3
- name: the program has the repository, and the resource the tag
  operator: {<<: *plain, strings: [r.example.test/db/server, sigs.k8s.io/controller-runtime, r.example.test/no/repository]}
  schema: *database
  registry: ['r.example.test/db/server:latest', 'r.example.test/db/server:v17.0']
  resource: *versioned
  images: ['r.example.test/db/server:v16.3']
- name: the program has a format and a version
  operator: {<<: *plain, strings: ['r.example.test/db/server:%s', 4.2.0, 9.9.9]}
  schema: *database
  registry: ['r.example.test/db/server:4.1.0', 'r.example.test/db/server:4.3.0']
  resource: *empty
  images: ['r.example.test/db/server:4.2.0']
- name: a repository whose tag can't be told is a question, although the resource names an image
  operator: {<<: *plain, strings: [r.example.test/db/agent]}
  schema: *database
  registry: ['r.example.test/db/agent:build-7', 'r.example.test/db/server:16']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: 'r.example.test/db/server:16'}}
  question: names r.example.test/db/agent, and which tag it takes is not known
- name: a repository for another kind is passed over
  operator: {<<: *plain, strings: [r.example.test/db/pooler, 'r.example.test/db/server:17']}
  schema: *database
  objects: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: db.example.test, names: {kind: Pooler}}}]
  registry: ['r.example.test/db/pooler:build-7']
  resource: *empty
  images: ['r.example.test/db/server:17']
- name: images lie beside the operator's, under its tag
  operator: {image: 'r.example.test/vm/hull-operator:v1.3.0', strings: [hull-api, hull-launcher, hull-ca-bundle]}
  schema: {imageTag: x}
  resource: {apiVersion: vm.example.test/v1, kind: Hull}
  images: ['r.example.test/vm/hull-api:v1.3.0', 'r.example.test/vm/hull-launcher:v1.3.0']
- name: the image holds manifests for several versions
  operator: &withFiles
    <<: *plain
    files:
      /data/db/16.3.1/all.yaml: 'image: r.example.test/db/server:build-1'
      /data/db/17.0.0/all.yaml: 'image: r.example.test/db/server:build-2'
      /data/tests/sample.yaml: 'image: r.example.test/db/sample:1'
  schema: *database
  registry: &builds ['r.example.test/db/server:build-1', 'r.example.test/db/server:build-2', 'r.example.test/db/sample:1']
  resource: *versioned
  images: ['r.example.test/db/server:build-1']
- {name: with no version the newest is taken, operator: *withFiles, schema: *database, registry: *builds, resource: *empty, images: ['r.example.test/db/server:build-2']}
- name: a version that the image has no manifests for is a question
  operator: *withFiles
  schema: *database
  registry: *builds
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {version: '15.0'}}
  question: no image was found for version 15.0
- name: a setting is named for the kind
  operator: {<<: *plain, env: {RELATED_IMAGE_DATABASE: 'r.example.test/db/server:17'}}
  schema: *database
  resource: *empty
  images: ['r.example.test/db/server:17']
  by: manifests
- name: a setting for some other image is no answer
  operator: {<<: *plain, env: {DATABASE_PROXY_IMAGE: 'r.example.test/db/proxy:1', OPERATOR_IMAGE: 'r.example.test/db/operator:1.5.0'}}
  schema: *database
  registry: ['r.example.test/db/proxy:1']
  resource: *empty
  question: none of this says what the resource itself runs
- name: a setting maps versions to images
  operator: &table {<<: *plain, env: {ENGINES: "16.3=r.example.test/db/engine:a\n17.0=r.example.test/db/engine:b\n"}}
  schema: *database
  resource: *versioned
  images: ['r.example.test/db/engine:a']
- name: one image is no answer while another part has a version and none
  operator: *plain
  schema: &twoParts {server: {image: x, version: x}, proxy: {image: x, version: x, enabled: true}}
  registry: ['r.example.test/db/server:16']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {server: {image: 'r.example.test/db/server:16'}, proxy: {version: '2.1'}}}
  question: which spec.proxy.version asks for
- name: nor while a part that takes an image has none
  operator: *plain
  schema: *twoParts
  registry: ['r.example.test/db/server:16']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {server: {image: 'r.example.test/db/server:16'}, proxy: {enabled: true}}}
  question: no image was found for spec.proxy
- name: a part that is switched off needs none
  operator: *plain
  schema: *twoParts
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {server: {image: 'r.example.test/db/server:16'}, proxy: {enabled: false, version: '2.1'}}}
  images: ['r.example.test/db/server:16']
- name: spec.image does not stand for an exporter
  operator: *plain
  schema: {image: x, exporter: {image: x, enabled: true}}
  registry: ['r.example.test/db/server:16']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: 'r.example.test/db/server:16', exporter: {enabled: true}}}
  question: no image was found for spec.exporter
- name: a name with no tag gets the resource's version
  operator: *plain
  schema: {version: x, upgrade: {image: x}}
  registry: ['r.example.test/db/upgrade:latest']
  resource: {apiVersion: db.example.test/v1, kind: Plan, spec: {version: v1.2.0+edge1, upgrade: {image: r.example.test/db/upgrade}}}
  images: ['r.example.test/db/upgrade:v1.2.0-edge1']
- name: a name that the operator adds to is a question
  operator: *plain
  schema: {driver: {repository: x, image: x, version: x}}
  registry: ['r.example.test/db/driver:5.1-ubuntu24.04']
  resource: {apiVersion: db.example.test/v1, kind: Policy, spec: {driver: {repository: r.example.test/db, image: driver, version: '5.1'}}}
  question: r.example.test/db/driver:5.1, which is not in its registry
- name: a package brings its dependencies, and theirs
  operator: *plain
  schema: {package: x}
  packages:
    r.example.test/cloud/top:v1: "spec: {dependsOn: [{provider: r.example.test/cloud/family, version: '>=v1.2.0, <v2'}]}\n---\ncut: [off"
    r.example.test/cloud/family:v1.3.1: "spec: {dependsOn: [{function: cloud/ready, version: v0.1.0}, {provider: r.example.test/cloud/top, version: '*'}]}"
  registry: ['r.example.test/cloud/family:v1.2.0', 'r.example.test/cloud/family:v2.0.0']
  resource: {apiVersion: db.example.test/v1, kind: Provider, spec: {package: 'r.example.test/cloud/top:v1'}}
  images: ['r.example.test/cloud/top:v1', 'r.example.test/cloud/family:v1.3.1', 'r.example.test/cloud/ready:v0.1.0']
- name: a secret value is sent to no registry
  operator: {<<: *plain, strings: [r.example.test/db/server]}
  schema: *database
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {version: 1-hunter2, repositoryLogin: 'r.example.test/db/user:hunter2'}}
  question: no image was found for version
- name: an entry of images.include that lies beside the operator answers
  operator: *plain
  schema: *database
  include: ['r.example.test/db/engine:9', 'r.example.test/shop/tools:1']
  resource: *empty
  images: ['r.example.test/db/engine:9']
  by: images.include
- name: so does one whose name and tag are in the program
  operator: {<<: *plain, strings: [weft/, agent, v3.4.1]}
  schema: *database
  include: ['r.example.test/weft/agent:v3.4.1']
  resource: *empty
  images: ['r.example.test/weft/agent:v3.4.1']
- name: an entry for something else does not
  operator: *plain
  schema: *database
  include: ['r.example.test/shop/tools:1']
  resource: *empty
  question: no rule is for this kind
- name: nor one that the operator has moved on from
  operator: *plain
  schema: *database
  include: ['r.example.test/db/agent:1.4.0']
  registry: ['r.example.test/db/agent:1.4.0', 'r.example.test/db/agent:1.5.0']
  resource: *empty
  question: the operator goes with r.example.test/db/agent:1.5.0
- name: nor one that the resource has moved on from
  operator: *plain
  schema: *database
  include: ['r.example.test/db/engine:16.2']
  resource: *versioned
  question: no entry has version 16.3
- name: a program that joins names to its own folder is a question, whatever whole names it has
  operator: {<<: *plain, strings: [r.example.test/db, agent, 7.8.1, 'r.example.test/db/agent:7.2.0-example']}
  schema: *database
  registry: ['r.example.test/db/agent:7.2.0-example', 'r.example.test/db/agent:7.8.1']
  resource: *empty
  question: joins names to r.example.test/db
- name: unless the resource names its image in that folder
  operator: {<<: *plain, strings: [r.example.test/db]}
  schema: *database
  resource: &named {apiVersion: db.example.test/v1, kind: Database, spec: {image: 'r.example.test/db/server:16'}}
  images: ['r.example.test/db/server:16']
- name: repositories on Docker Hub have no host
  operator: {image: 'r.example.test/ledger/operator:1.5.0', strings: [ledgerio/server, 'shop/ui:', prom/sql-exporter, 2.7.3, text/plain]}
  schema: *database
  registry: ['text/plain:16.3', 'shop/ui:2.8.0']
  resource: *versioned
  images: ['docker.io/ledgerio/server:16.3', 'docker.io/shop/ui:2.7.3', 'docker.io/prom/sql-exporter:2.7.3']
- name: the program has its registry apart from the repository
  operator: {image: 'r.example.test/ledger/operator:1.5.0', strings: [r.example.test, ledger/server]}
  schema: *database
  resource: *versioned
  images: ['r.example.test/ledger/server:16.3']
- name: struct tags give a repository, and a helper in the operator's own
  operator: &withTags
    image: 'docker.io/ledger/operator:v1.5.0'
    strings: ['default:"ledger/server"', 'default:"ledger/operator:reloader-${VERSION}" env:",expand"', v3.1.0]
  schema: *database
  resource: *empty
  images: ['docker.io/ledger/server:v3.1.0', 'docker.io/ledger/operator:reloader-v1.5.0']
- {name: such a helper with another tag is a question, operator: *withTags, schema: *database, registry: ['ledger/server:v3.1.0'], resource: *empty, question: 'names ledger/operator:reloader-'}
- name: a format adds to the resource's version
  operator: {<<: *plain, strings: ['r.example.test/db/server:%s-ubi9']}
  schema: *database
  registry: ['r.example.test/db/server:16.3']
  resource: *versioned
  images: ['r.example.test/db/server:16.3-ubi9']
- name: a sidecar is a short name with no version
  operator: {<<: *plain, strings: ['nginx:stable-alpine', 'redis:7']}
  schema: *database
  resource: *named
  images: ['r.example.test/db/server:16', 'docker.io/library/nginx:stable-alpine', 'docker.io/library/redis:7']
- name: a default that is named for the kind takes the resource's version
  operator: {<<: *plain, strings: ['r.example.test/db/database:17.1']}
  schema: *database
  registry: ['r.example.test/db/database:17.1']
  resource: *versioned
  images: ['r.example.test/db/database:16.3']
- name: the default does not answer for a version under another key
  operator: {<<: *plain, strings: ['r.example.test/db/engine:17.1']}
  schema: {image: x, engineVersion: x}
  registry: ['r.example.test/db/engine:17.1']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {engineVersion: '16.3'}}
  question: which spec.engineVersion asks for
- name: nor for another tag
  operator: {<<: *plain, strings: ['r.example.test/db/engine:17.1']}
  schema: {image: {tag: x}}
  registry: ['r.example.test/db/engine:17.1']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: {tag: '16.3'}}}
  question: which spec.image.tag asks for
- name: parts have a repository and a version, or a bare name beside a registry
  operator: *plain
  schema: {agent: {repository: x, version: x}, settings: {registry: x, apiImage: x}, version: x}
  resource:
    apiVersion: db.example.test/v1
    kind: Database
    spec: {version: '16.3', agent: {repository: shop/agent, version: 0.1.2}, settings: {registry: r.example.test, apiImage: db-api}}
  images: ['docker.io/shop/agent:0.1.2', 'r.example.test/db-api:16.3']
- name: a name with no tag gets the operator's default version, and not latest
  operator: {<<: *plain, strings: [17.1.0]}
  schema: *database
  registry: ['r.example.test/db/server:latest']
  resource: {apiVersion: db.example.test/v1, kind: Database, spec: {image: r.example.test/db/server}}
  images: ['r.example.test/db/server:17.1.0']
- name: a file leaves a tag to a variable of the image
  operator: &role
    <<: *plain
    imageEnv: {DEFAULT_VERSION: 24.6.1}
    files:
      /roles/db/defaults/main.yml: |
        _image: r.example.test/db/server
        _image_version: "{{ lookup('env', 'DEFAULT_VERSION') }}"
        _cache_image: r.example.test/db/cache:7
        _jobs_image: r.example.test/db/server-jobs:latest
        _control_image: "r.example.test/db/server-jobs:{{ _image_version }}"
  schema: *database
  registry: ['r.example.test/db/server:latest']
  resource: *empty
  images: ['r.example.test/db/server:24.6.1', 'r.example.test/db/cache:7', 'r.example.test/db/server-jobs:latest', 'r.example.test/db/server-jobs:24.6.1']
- name: with no such variable it is a question
  operator: {<<: *role, imageEnv: {}}
  schema: *database
  registry: ['r.example.test/db/server:latest', 'r.example.test/db/cache:7']
  resource: *empty
  question: names r.example.test/db/server, and which tag it takes is not known
- name: a sidecar on a public registry that is out of reach is a question
  operator: {<<: *plain, strings: ['quay.io/db/unreachable:1']}
  schema: *database
  registry: ['r.example.test/db/server:16']
  resource: *named
  question: quay.io, which is out of reach
- name: any other such host may be an example
  operator: {<<: *plain, strings: ['my.example.test/db/unreachable:1']}
  schema: *database
  resource: *named
  images: ['r.example.test/db/server:16']
- name: a repository beside the operator's that needs a login is a question
  operator: {<<: *plain, strings: [r.example.test/db/private-agent]}
  schema: *database
  registry: ['r.example.test/db/server:16']
  resource: *named
  question: names r.example.test/db/private-agent, and its registry asks for a login
- name: a table of older versions leaves out the operator's own
  operator:
    <<: *plain
    files: {/supported.yml: "a: {image: 'r.example.test/db/server:1.3'}\nb: {image: 'r.example.test/db/server:1.4'}"}
  schema: *database
  resource: *empty
  images: ['r.example.test/db/server:1.3', 'r.example.test/db/server:1.4', 'r.example.test/db/server:1.5.0']
