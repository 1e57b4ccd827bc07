---
bundle_path: "{{ stack_bundle | default('gpufleet-bundle.tar') }}"
bundle_controller: true
bundle_pip_args: []
bundle_images: false
bundle_machines: [x86_64, aarch64, ppc64le]
