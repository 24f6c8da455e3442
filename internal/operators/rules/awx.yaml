# The AWX operator is an Ansible role. Its defaults are a file in its image, and AWX's version is a variable of that image.
source:
  repository: github.com/ansible/awx-operator
  version: 2.19.1
  files: [Dockerfile, roles/installer/defaults/main.yml, roles/installer/tasks/resources_configuration.yml, roles/installer/tasks/set_images.yml, roles/backup/tasks/init.yml]
operator: awx-operator
rules:
  - for: {group: awx.ansible.com, kinds: [AWX, AWXBackup, AWXRestore, AWXMeshIngress]}
    images:
      - |
        cel.bind(spec, resource.spec,
        cel.bind(defaults, yaml(one(operator.files(r'.*/installer/defaults/main\.yml').transformList(path, text, text))),
        cel.bind(version, operator.env.?DEFAULT_AWX_VERSION.or(operator.imageEnv().?DEFAULT_AWX_VERSION).orValue('latest'),
        cel.bind(variables, {'image': 'AWX', 'redis_image': 'AWX_REDIS', 'postgres_image': 'AWX_POSTGRES',
            'control_plane_ee_image': 'CONTROL_PLANE_EE', 'init_projects_container_image': 'AWX_INIT_PROJECTS_CONTAINER'},
          [
            {
              'AWX': ['image', 'redis_image', 'postgres_image', 'control_plane_ee_image']
                + (spec.?projects_persistence.orValue(false) ? ['init_projects_container_image'] : []),
              'AWXMeshIngress': ['control_plane_ee_image']
            }[?resource.kind].orValue(['postgres_image']).map(field,
              // Some fields hold a whole name. The others count only together with their version.
              cel.bind(whole, !('_' + field + '_version' in defaults),
                field in spec && whole ? spec[field]
                : field in spec && field + '_version' in spec ? spec[field] + ':' + string(spec[field + '_version'])
                : operator.env[?'RELATED_IMAGE_' + variables[field]].orValue(regex.replace(
                    defaults['_' + field] + (whole ? '' : ':' + string(defaults['_' + field + '_version'])), r'\{\{.*\}\}', version)))),
            has(spec.init_container_image) && has(spec.init_container_image_version) ? [spec.init_container_image + ':' + spec.init_container_image_version] : [],
            // Jobs run in the execution environments.
            resource.kind != 'AWX' ? [] : spec.?ee_images.or(defaults.?ee_images).orValue([]).map(e, regex.replace(e.image, r'\{\{.*\}\}', version))
          ]
        ))))
---
tests:
  - name: the role's defaults, with the image's version
    operator: &operator
      image: quay.io/ansible/awx-operator:2.19.1
      env: {DEFAULT_AWX_VERSION: 24.6.1}
      files:
        /opt/ansible/roles/installer/defaults/main.yml: |
          _image: example.com/awx
          _image_version: '{{ from_the_environment }}'
          _redis_image: example.com/redis
          _redis_image_version: 7
          _postgres_image: example.com/postgres
          _postgres_image_version: latest
          _control_plane_ee_image: 'example.com/ee:{{ _image_version }}'
          ee_images: [{name: newest, image: 'example.com/ee:latest'}]
    resource: {apiVersion: awx.ansible.com/v1beta1, kind: AWX, spec: {postgres_image: example.com/own, postgres_image_version: '15'}}
    images: ['example.com/awx:24.6.1', 'example.com/redis:7', 'example.com/own:15', 'example.com/ee:24.6.1', 'example.com/ee:latest']
  - name: a backup runs Postgres
    operator: *operator
    resource: {apiVersion: awx.ansible.com/v1beta1, kind: AWXBackup}
    images: ['example.com/postgres:latest']
