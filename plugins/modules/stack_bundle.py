#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: stack_bundle
short_description: Write an air-gap bundle, or load one into the store
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Works on the controller and never reaches a host. bundle.yml and site.yml call it for you.
  - Loading verifies every item that the store lacks, and names those that are missing or corrupt.
  - Loading a delta takes the files that the store lacks from the bundles in the same directory, or else fails and names
    the bundle to load first. A failed load leaves the store unchanged.
  - If C(stack_bundle_signers) names an allowed_signers or public key file, only a bundle that one of its keys signed
    is loaded.
  - Loading never replaces a lock that is newer than the bundle's. In check mode, the bundle's locks apply to that run
    only.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  path:
    description: The bundle, on the controller. Required unless O(state=fetched).
    type: path
  state:
    description:
      - V(loaded) copies the bundle's items into the store.
      - V(fetched) puts what the host's C(stack_plan) needs into the store.
      - V(written) writes all that this run has fetched to the bundle.
    type: str
    choices: [fetched, written, loaded]
    default: loaded
  machines:
    description: With O(state=fetched), fetch only a private Python for each of these architectures.
    type: list
    elements: str
    choices: [x86_64, aarch64, ppc64le]
  tasks:
    description: With O(state=fetched), fetch what these tasks of your own playbook need, in place of the plan's.
    type: list
    elements: dict
    suboptions:
      module:
        description: The task's module.
        type: str
        required: true
        choices:
          [bazel_bootstrap, conda_env, conda_install, h2o_install, nvidia_stack, os_packages, r_packages, wheel_build]
      options:
        description: The module's options.
        type: dict
        default: {}
      delegate_to:
        description: The host that runs the task. It must be in the play.
        type: str
  hosts:
    description: The hosts that the bundle is for, as a note in its manifest.
    type: list
    elements: str
    default: []
  base:
    description:
      - With O(state=written), an earlier bundle or its C(manifest.json). The new bundle is a delta, which omits the
        files of that bundle and of its own bases.
    type: path
    version_added: 1.0.0
  signing_key:
    description:
      - With O(state=written), an OpenSSH private key, or the public key of one in ssh-agent. The signature is written
        beside the bundle, with the suffix C(.sig).
      - No passphrase is asked for, so an encrypted key must be in ssh-agent.
    type: path
    version_added: 1.0.0
  controller:
    description: Add the collection, Ansible and their libraries, for a controller with no network.
    type: bool
    default: true
  pip_args:
    description:
      - Arguments of C(pip download) that describe that controller, if it is unlike this one.
      - Without C(--python-version), the libraries are downloaded for every supported Python.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Fill the store, so that conda_env tasks can run with stack_offline
  gpufleet.stack.stack_bundle:
    path: /media/usb/fleet.tar
  run_once: true

- name: Fetch the inputs of a wheel_build task, after the role gpufleet.stack.plan has read the host's facts
  gpufleet.stack.stack_bundle:
    state: fetched
    tasks:
      - module: wheel_build
        options: {src: tokenizer-2.1.tar.gz, bundle: {python: "3.12"}}
"""

RETURN = r"""
path:
  description: The bundle.
  returned: unless O(state=fetched)
  type: str
files:
  description: How many files were written to the bundle, fetched for it, or loaded from it.
  returned: success
  type: int
size:
  description: The bytes in those files.
  returned: with O(state=written)
  type: int
sha256:
  description: The bundle's own checksum, to compare after carrying it.
  returned: with O(state=written)
  type: str
signer:
  description: The principal and key of the verified signature, or null without C(stack_bundle_signers).
  returned: with O(state=loaded)
  type: str
bases:
  description: The names of the earlier bundles that a delta needs, oldest first.
  returned: with O(state=written)
  type: list
  elements: str
summary:
  description: The path, size, checksum, signature and bases, as text.
  returned: with O(state=written)
  type: str
"""
