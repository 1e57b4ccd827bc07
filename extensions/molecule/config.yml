---
# What all scenarios share. docs/how-to/testing.md says how to add one.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
      collections_path: ${MOLECULE_PROJECT_DIRECTORY}/collections:~/.ansible/collections
      display_skipped_hosts: false
    connection:
      pipelining: true
  env:
    PYTHONPATH: ${MOLECULE_PROJECT_DIRECTORY}/tests:${MOLECULE_PROJECT_DIRECTORY}/collections
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
scenario:
  test_sequence:
    - create
    - prepare
    - verify ../shared/track_writes.yml
    - check
    - verify ../shared/assert_no_writes.yml
    - converge
    - idempotence
    - verify
    - destroy
