---
argument_specs:
  main:
    short_description: Measure the idle GPUs and the network, and report slow or faulty hardware
    description:
      - Compares each GPU with its model's floor, its peers and its own baseline. A host with a fault fails.
      - The hosts of one batch are each other's peers and partners. It needs a strategy that keeps them in lockstep.
    options:
      acceptance_duration:
        description: The seconds for which each GPU multiplies matrices. The first quarter is a warm-up.
        type: float
        default: 10
      acceptance_dcgm_level:
        description: The level of C(dcgmi diag) on a host that has it, or V(0) for none.
        type: int
        choices: [0, 1, 2, 3, 4]
        default: 1
      acceptance_install_cublas:
        description: Give a host without a suitable cuBLAS the environment C(<stack_root>/envs/gpufleet-cublas).
        type: bool
        default: true
      acceptance_backend:
        description: The all-reduce between hosts runs on all GPUs with V(nccl), and on the CPU with V(gloo).
        type: str
        choices: [nccl, gloo, none]
        default: nccl
      acceptance_python:
        description: A Python with PyTorch 2.1 or newer. By default, that of an environment of the stack, or the host's.
        type: str
      acceptance_network:
        description: The IPv4 network of the all-reduce, such as V(10.1.0.0/16). By default, that of the default route.
        type: str
      acceptance_env:
        description: Environment variables of the all-reduce, such as C(NCCL_IB_HCA).
        type: dict
        default: {}
      acceptance_all_reduce_floor:
        description: The bus bandwidth in GB/s that each pair of hosts must reach.
        type: float
        default: 0
      acceptance_timeout:
        description: The seconds after which an all-reduce counts as hung. A GPU gets twice that, besides the duration.
        type: float
        default: 60
      acceptance_reset_baseline:
        description: Make this run the baseline of what it measures, as after a deliberate change.
        type: bool
        default: false
