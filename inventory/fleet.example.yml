---
# A mixed GPU fleet. Copy this file, put in your hosts, and look before you change anything:
#
#   ansible-playbook -i fleet.yml gpufleet.stack.plan
#   ansible-playbook -i fleet.yml gpufleet.stack.site
#
# docs/reference/variables.md lists every variable. Quote versions: YAML reads 1.10 as 1.1.
all:
  vars:
    ansible_user: admin  # if its sudo wants a password, pass --ask-become-pass
    # One stack for all users of a host. Without these two lines it goes to ~/gpufleet, and only
    # drivers and OS packages use sudo.
    ansible_become: true
    stack_root: /opt/gpufleet
    # Hosts need no conda or pip index. If the controller must use mirrors too:
    # stack_mirrors:
    #   conda-forge: https://mirror.example.org/conda-forge
    #   pypi: https://mirror.example.org/pypi/simple

  children:
    # x86_64 with H100s. The plan picks the driver, CUDA and PyTorch that suit them.
    training:
      hosts:
        h100-[01:08].example.org:
      vars:
        stack_profile: pytorch
        stack_pip: [transformers]
        # stack_allow_reboot: true  # otherwise a new driver is only reported as needing one

    # Older GPUs can share a profile with newer ones: each host gets the versions that it can run.
    inference:
      hosts:
        v100-[01:04].example.org:
        a100-[01:02].example.org:
      vars:
        stack_profile: tensorflow

    # POWER9 with V100s on RHEL 7. TensorFlow is compiled on one of them, for the CUDA that they have.
    power:
      hosts:
        power9-[01:16].example.org:
      vars:
        stack_profile: tf112-cuda92
        # stack_accept_licenses: [anaconda]  # this profile installs Anaconda: read its terms first

    # No GPU. With no stack_profile a host gets `base`: conda, NumPy, SciPy, pandas and scikit-learn.
    login:
      hosts:
        login.example.org:
      vars:
        stack_envs:
          - name: notebooks
            packages: [python=3.12, jupyterlab]
