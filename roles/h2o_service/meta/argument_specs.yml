---
argument_specs:
  main:
    short_description: Run H2O under systemd, alone or as a cluster
    description:
      - It needs root, and installs its own jar and Java. Under site.yml, most settings come from the plan (C(stack_h2o)).
      - Elsewhere the version, source, file and checksum default to those of the role C(h2o), so one variable drives both.
    options:
      h2o_service_version:
        description: The release, with all four numbers.
        type: str
      h2o_service_source:
        description: Where H2O comes from, as in M(gpufleet.stack.h2o_install).
        type: str
        choices: [auto, release, conda-forge, pypi]
        default: auto
      h2o_service_src:
        description: A release zip, a jar or a PyPI, CRAN or conda package, as a URL or a file on the controller.
        type: str
      h2o_service_checksum:
        description: The checksum of that file, or else of the release zip.
        type: str
      h2o_service_java:
        description: The full path of an existing C(java). By default a compatible one comes from conda-forge.
        type: str
      h2o_service_cluster:
        description: The inventory group that forms one cluster. Without it, each host is a single node.
        type: str
      h2o_service_address:
        description:
          - The IPv4 address to listen on, or a network that holds it. V(0.0.0.0/0) means the host's main address.
          - The default is loopback for a single node, and the main address in a cluster.
        type: str
      h2o_service_port:
        description: The port of Flow and the REST API. Nodes communicate on the next one.
        type: int
        default: 54321
      h2o_service_heap:
        description: The Java heap, as a size such as V(64g) or a percentage of the host's memory.
        type: str
        default: 50%
      h2o_service_secure:
        description: Whether to use authentication and TLS. V(auto) is the same as V(true).
        type: raw
        default: auto
      h2o_service_users:
        description: The host's users who may read the credentials, besides root.
        type: list
        elements: str
        default: []
      h2o_service_password:
        description: The password of H2O's user C(h2o). By default one is generated, and stored on the nodes.
        type: str
        default: ""
        no_log: true
      h2o_service_user:
        description: The account that runs H2O. It is created if missing.
        type: str
        default: h2o
      h2o_service_dest:
        description: The directory for the jar and Java.
        type: str
        default: /opt/h2o3
      h2o_service_java_options:
        description: Further arguments for the JVM's command line.
        type: list
        elements: str
        default: []
      h2o_service_options:
        description: Further arguments for H2O's command line, such as C([-nthreads, "16"]).
        type: list
        elements: str
        default: []
      h2o_service_timeout:
        description: Seconds to wait for the whole cluster.
        type: int
        default: 300
