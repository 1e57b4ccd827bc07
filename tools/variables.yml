---
# The variables that no role declares, for variable_index.py. `page` is relative to docs/.
# The names, types and defaults of profile keys come from the layers. An entry adds those that are None there.

profile_keys:
  stack_description:
    description: The profile's description.
    type: str
    page: reference/plan.md#profiles
  stack_root:
    description: The stack's directory on a host.
    page: reference/plan.md#overrides
  stack_env_name:
    description: The name of the profile's environment. By default, the profile's name.
    type: str
    page: reference/plan.md#overrides
  stack_packages:
    description: Conda specs that replace the profile's list.
    page: reference/plan.md#overrides
  stack_pip:
    description: pip requirements that replace the profile's list.
    page: reference/plan.md#overrides
  stack_extra_packages:
    description: Conda specs to append to the profile's list.
    page: reference/plan.md#overrides
  stack_extra_pip:
    description: pip requirements to append to the profile's list.
    page: reference/plan.md#overrides
  stack_channels:
    description: The conda channels of the profile's environment.
    page: reference/plan.md#overrides
  stack_env_options:
    description: Further options of `conda_env` for the profile's environment.
    page: reference/plan.md#overrides
  stack_envs:
    description: Further environments, each as options of `conda_env`.
    page: how-to/configure.md#add-packages-and-environments
  stack_conda:
    description: The distribution, version and location of conda itself.
    page: reference/conda.md#conda-itself
  stack_checks:
    description: Check scripts to run with the built-in checks.
    page: reference/verify.md#your-own-checks
  stack_build:
    description: 'The origin of the frameworks: `prebuilt`, `source`, `vendor` or `auto`.'
    page: reference/plan.md#overrides
  stack_capabilities:
    description: The compute capabilities to compile for. By default, those of the GPUs.
    page: reference/builds.md#settings-of-framework-builds
  stack_python:
    description: The Python of the profile's environment.
    type: version
    page: reference/plan.md#versions
  stack_tensorflow:
    description: The TensorFlow release.
    type: version
    page: reference/plan.md#versions
  stack_pytorch:
    description: The PyTorch release.
    type: version
    page: reference/plan.md#versions
  stack_wmlce:
    description: The WML CE or PowerAI release.
    type: version
    page: how-to/ibm.md#wml-ce
  stack_driver:
    description: The NVIDIA driver's branch or full version.
    type: version
    page: reference/plan.md#versions
  stack_kernel_module:
    description: 'The driver''s kernel module: `open` or `proprietary`.'
    type: str
    page: reference/plan.md#versions
  stack_cuda:
    description: The CUDA release, or `none` for CPU builds.
    type: version
    page: reference/plan.md#versions
  stack_cudnn:
    description: The cuDNN release.
    type: version
    page: reference/plan.md#versions
  stack_nccl:
    description: The NCCL release.
    type: version
    page: reference/plan.md#versions
  stack_bazel:
    description: The Bazel release for a TensorFlow build.
    type: version
    page: reference/plan.md#versions
  stack_gcc:
    description: The gcc release for a source build.
    type: version
    page: reference/plan.md#versions
  stack_container_toolkit:
    description: Install NVIDIA's Container Toolkit.
    page: reference/nvidia.md#containers
  stack_nvidia:
    description: Further options of the module `nvidia_stack`.
    page: how-to/nvidia.md
  stack_gpu_config:
    description: MIG layouts, power limits and clocks.
    type: list
    page: how-to/gpu-config.md#entries
  stack_dcgm:
    description: Install or remove DCGM and its exporter.
    type: bool or dict
    page: how-to/monitoring.md#dcgm
  stack_peermem:
    description: Load nvidia-peermem at each boot.
    type: bool
    page: how-to/monitoring.md#nvidia-peermem
  stack_monitoring:
    description: Health metrics, Slurm's health check and gres.conf.
    page: how-to/monitoring.md
  stack_tensorflow_source:
    description: The source and options of a TensorFlow build.
    page: reference/builds.md#settings-of-framework-builds
  stack_pytorch_source:
    description: The source and options of a PyTorch build.
    page: reference/builds.md#settings-of-framework-builds
  stack_build_host:
    description: The inventory host that builds frameworks for this host.
    type: str
    page: how-to/builds.md#use-a-dedicated-build-host
  stack_build_dir:
    description: The build directory on a host.
    type: str
    default: ~/.cache/gpufleet/builds
    page: reference/builds.md#settings-of-framework-builds
  stack_caffe:
    description: '`auto` adds Caffe to an IBM profile.'
    type: str
    page: how-to/ibm.md#wml-ce
  stack_open_ce:
    description: The Open-CE channel and release.
    page: how-to/ibm.md#open-ce-and-rocket-ce
  stack_powerai:
    description: The PowerAI repository package and its checksum.
    page: how-to/ibm.md#powerai
  stack_snapml:
    description: The Snap ML release. It adds Snap ML to any profile.
    type: version
    page: how-to/ibm.md#snap-ml
  stack_snapml_gpus:
    description: The GPUs that the Snap ML check trains on.
    page: how-to/ibm.md#snap-ml
  stack_snapml_data:
    description: An svmlight file for the Snap ML check.
    type: str
    page: how-to/ibm.md#snap-ml
  stack_snapml_checksum:
    description: The checksum of `stack_snapml_data`.
    type: str
    page: how-to/ibm.md#snap-ml
  stack_snapml_rows:
    description: The number of rows of click data to generate for the Snap ML check.
    type: int
    page: how-to/ibm.md#snap-ml
  stack_snapml_solvers:
    description: The scikit-learn solvers to compare Snap ML with.
    page: how-to/ibm.md#snap-ml
  stack_h2o:
    description: H2O's version, source, service and cluster.
    page: reference/h2o.md#stack_h2o
  stack_r:
    description: R's source, version and CRAN packages.
    page: reference/h2o.md#stack_r
  stack_models:
    description: The Hugging Face models to install.
    page: how-to/models.md
  stack_launchers:
    description: Whether to write and register modulefiles, kernels and shell commands.
    page: reference/launchers.md

settings:
  stack_profile:
    description: The profile that supplies the defaults of the profile keys.
    type: str
    default: base
    page: reference/plan.md#profiles
  stack_catalogue:
    description: Rows to merge over the catalog's tables.
    type: dict
    page: reference/plan.md#the-catalog
  stack_accept_licenses:
    description: 'The licenses that you accept: `anaconda`, `ibm`.'
    type: list
    page: how-to/ibm.md#licenses
  stack_allow_reboot:
    description: Reboot a host with no GPU job when the driver or a MIG mode requires it.
    type: bool
    default: false
    page: reference/nvidia.md#driver
  stack_foreign_variables:
    description: The `stack_` variables that other software reads, which then cause no warning.
    type: list
    page: reference/plan.md#overrides
  stack_store:
    description: The store's directory on the controller.
    type: str
    default: ~/.local/share/gpufleet/store
    page: store.md
  stack_relays:
    description: The inventory hosts that are this host's relays, in order. With an empty list it uses the store's server.
    type: list
    page: how-to/relays.md
  stack_relay_credentials:
    description: A copy of the relays' credentials file, for a controller with another store.
    type: str
    page: how-to/relays.md#credentials
  stack_store_url:
    description: The URL from which hosts download the store's files.
    type: str
    page: store.md
  stack_cache_dir:
    description: A host's cache of transferred files.
    type: str
    default: ~/.cache/gpufleet
    page: store.md#the-hosts-cache
  stack_mirrors:
    description: The mirror URL for each upstream.
    type: dict
    page: store.md#mirrors
  stack_offline:
    description: Use only the store, and contact no upstream.
    type: bool
    default: false
    page: how-to/air-gap.md
  stack_bundle:
    description: The bundle to write or to load.
    type: str
    page: how-to/air-gap.md
  stack_bundle_signers:
    description: An allowed_signers or public key file. Only a bundle that one of its keys signed is loaded.
    type: str
    page: how-to/air-gap.md#sign-and-verify
  stack_lock_file:
    description: The fleet's lock file on the controller.
    type: str
    page: how-to/lock-file.md
  stack_lock_update:
    description: Resolve what the lock file lacks, and write the verified versions to it.
    type: bool
    default: false
    page: how-to/lock-file.md
  stack_retry_rejected:
    description: Install a version that was rolled back.
    type: bool
    default: false
    page: concepts/locks.md#rejected-versions
  stack_facts_dir:
    description: The directory on the controller in which to save the hosts' facts.
    type: str
    page: how-to/configure.md#plan-without-the-hosts
  stack_saved_facts:
    description: Read the facts from `stack_facts_dir`, and contact no host.
    type: bool
    default: false
    page: how-to/configure.md#plan-without-the-hosts
  stack_health_expected:
    description: The expected numbers of GPUs, NVLinks and InfiniBand ports.
    type: dict
    page: reference/health.md#peers

playbook_variables:
  stack_solve:
    description: 'plan: solve the environments and list the package changes.'
    type: bool
    default: true
    page: reference/plan.md#what-would-change
  stack_canaries:
    description: 'upgrade: the number of hosts to upgrade one at a time before the batches.'
    type: int
    default: 1
    page: reference/rollout.md#sequence
  stack_batch:
    description: 'upgrade: the batch size, as for Ansible''s `serial`.'
    type: int, str or list
    default: 25%
    page: reference/rollout.md#sequence
  stack_busy:
    description: 'upgrade, rollback: `wait` for a host''s GPU jobs, or `skip` the host.'
    type: str
    default: wait
    page: reference/rollout.md#sequence
  stack_busy_timeout:
    description: 'upgrade, rollback: the seconds to wait for a host''s jobs.'
    type: int
    default: 3600
    page: reference/rollout.md#sequence
  stack_drain:
    description: 'upgrade, rollback: the task file that drains a host.'
    type: str
    page: how-to/upgrade.md#hooks
  stack_resume:
    description: 'upgrade, rollback: the task file that resumes a host.'
    type: str
    page: how-to/upgrade.md#hooks
  drain_jobs:
    description: 'upgrade, rollback: a fact that a drain hook sets to the jobs that still run.'
    type: list
    page: how-to/upgrade.md#hooks
  stack_rollback_to:
    description: 'rollback: `previous` moves a host that has no rollback target one stack back.'
    type: str
    default: auto
    page: reference/rollout.md#rollback-targets
  stack_report_dir:
    description: 'report: the output directory on the controller.'
    type: str
    default: ./reports
    page: reference/report.md#files
  stack_report_merge:
    description: 'report: the reports of several controllers to merge, in place of reading the hosts.'
    type: list
    page: how-to/controllers.md
  stack_report_query:
    description: 'report: a JMESPath query that selects hosts.'
    type: str
    page: how-to/report.md#selecting-hosts
  stack_uninstall_confirm:
    description: 'uninstall: required for any run without `--check`.'
    type: bool
    default: false
    page: how-to/uninstall.md
  stack_uninstall_assume_idle:
    description: 'uninstall: proceed although a running job could not be detected.'
    type: bool
    default: false
    page: how-to/uninstall.md#running-jobs

facts:
  stack_plan:
    description: The host's plan.
    type: dict
    page: how-to/configure.md
  stack_verified:
    description: The results of the checks.
    type: dict
    page: reference/verify.md#built-in-checks
  stack_outcome:
    description: The host's state after an upgrade or a rollback.
    type: dict
    page: reference/rollout.md#host-states
  stack_reboot_required:
    description: Whether the driver or a MIG mode requires a reboot.
    type: bool
    page: reference/nvidia.md#driver

environment_variables:
  GPUFLEET_STORE:
    description: The store's directory, unless `stack_store` is set.
    type: str
    page: store.md
  SSL_CERT_FILE:
    description: A file of additional CA certificates.
    type: str
    page: store.md#downloads
  SSL_CERT_DIR:
    description: A directory of CA certificates.
    type: str
    page: store.md#downloads
  REQUESTS_CA_BUNDLE:
    description: A file of additional CA certificates.
    type: str
    page: store.md#downloads
  CURL_CA_BUNDLE:
    description: A file of additional CA certificates.
    type: str
    page: store.md#downloads
  PIP_CERT:
    description: A file of additional CA certificates.
    type: str
    page: store.md#downloads
  http_proxy:
    description: The proxy for HTTP.
    type: str
    page: store.md#downloads
  https_proxy:
    description: The proxy for HTTPS.
    type: str
    page: store.md#downloads
  all_proxy:
    description: The proxy for both.
    type: str
    page: store.md#downloads
  no_proxy:
    description: The names, IP addresses and CIDR ranges to reach without a proxy.
    type: str
    page: store.md#downloads
  NETRC:
    description: The file with credentials for each server.
    type: str
    default: ~/.netrc
    page: concepts/secrets.md#in-urls
  HF_TOKEN:
    description: The token for private and gated models.
    type: str
    page: how-to/models.md#tokens-and-mirrors
  HF_ENDPOINT:
    description: The Hugging Face hub, unless `stack_mirrors` names one.
    type: str
    page: how-to/models.md#tokens-and-mirrors
  TERM:
    description: '`dumb` replaces the progress bar with lines.'
    type: str
    page: reference/running.md#progress
