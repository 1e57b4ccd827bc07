---
argument_specs:
  main:
    short_description: Write an air-gap bundle for the play's hosts
    description:
      - Changes nothing on hosts. With C(stack_saved_facts) it does not reach them at all.
    options:
      bundle_path:
        description: The file to write, on the controller. The default is C(stack_bundle), or C(gpufleet-bundle.tar).
        type: str
      bundle_base:
        description: An earlier bundle, or its C(manifest.json). The new bundle is a delta, which omits its files.
        type: str
      bundle_signing_key:
        description: Sign the bundle with this OpenSSH private key file, or with this public key's key in ssh-agent.
        type: str
      bundle_controller:
        description: Add the collection, Ansible and their libraries, for a controller with no network.
        type: bool
        default: true
      bundle_pip_args:
        description: Arguments of C(pip download) that describe that controller, if it is unlike this one.
        type: list
        elements: str
        default: []
      bundle_images:
        description: Add what image.yml needs, the base image included. It takes the engine and variables of role C(image).
        type: bool
        default: false
      bundle_machines:
        description: The architectures whose private Python python_bundle.yml bundles.
        type: list
        elements: str
        choices: [x86_64, aarch64, ppc64le]
        default: [x86_64, aarch64, ppc64le]
