---
- name: Use the image
  hosts: first
  gather_facts: false
  vars:
    run: "{{ [image_engine, 'run', '--rm'] + image_run_options }}"
    repository: "{{ image_name | regex_replace('(.*?)/(.*):1$', 'http://\\1/v2/\\2') }}"
  tasks:
    - name: Work on the controller
      delegate_to: localhost
      block:
        - name: Run PyTorch in a new container, as a user that the image does not know
          ansible.builtin.command:
            argv: "{{ run + ['--user=4321', image_name, 'python', '-c', 'import torch; print((torch.arange(4.) @ torch.arange(4.)).item())'] }}"
          register: pytorch
          changed_when: false

        - name: Search for caches, a private Python and a driver
          ansible.builtin.command:
            argv: "{{ run + [image_name, 'sh', '-c', search] }}"
          vars:
            search: >-
              find / -xdev -path '/root/.cache/*' -o -type f -name '*.conda' -not -path '*/test-files/*'
              -o -size +1M -name '*.tar.bz2' -o -name .python
              -o -name 'libcuda.so*' -o -path /var/cache/gpufleet -o -path '/tmp/*'
          register: leftovers
          changed_when: false

        - name: Inspect it
          ansible.builtin.command:
            argv: ["{{ image_engine }}", image, inspect, "{{ image_name }}"]
          register: inspected
          changed_when: false

        - name: Query the registry
          ansible.builtin.uri:
            url: "{{ repository }}/manifests/1"
            headers: {Accept: "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json"}
            use_proxy: false
          register: pushed

        - name: Read the archive's manifest
          ansible.builtin.command:  # noqa: command-instead-of-module
            argv: [tar, -xOf, "{{ lookup('ansible.builtin.fileglob', image_save_dir ~ '/*.tar') }}", manifest.json]
          register: saved
          changed_when: false

    - name: It works, is clean and labeled, and was pushed and saved
      vars:
        image: "{{ (inspected.stdout | from_json)[0] }}"
        plan: "{{ image.Config.Labels['io.gpufleet.plan'] | from_json }}"
      ansible.builtin.assert:
        quiet: true
        that:
          - pytorch.stdout == '14.0'
          - leftovers.stdout_lines == ['/root/.cache/from-the-base']
          - plan.profile == 'pytorch' and plan.versions.pytorch is string and plan.nvidia.driver is none
          - pushed.json.layers | length == image.RootFS.Layers | length
          - (saved.stdout | from_json)[0].RepoTags == [image_name]

- name: Inspect the hosts
  hosts: all
  gather_facts: false
  tasks:
    - name: Query the host's podman, and search for a stack or an archive left on the host
      ansible.builtin.shell: |
        podman image inspect --format '{{ "{{json .RootFS.Layers}}" }}' {{ image_name | quote }}
        find / -xdev -path /var/lib/containers -prune -o \( -name conda-meta -o -name image.tar \) -print
      register: loaded
      changed_when: false

    - name: Each has the image, and nothing else
      ansible.builtin.assert:
        quiet: true
        that: loaded.stdout | from_json == (hostvars.first.inspected.stdout | from_json)[0].RootFS.Layers
