---
argument_specs:
  main:
    short_description: Set up nginx as the store's server and as caching relays
    description:
      - Each host of the play that some host names in C(stack_relays) becomes a relay. The role uses C(become).
      - Every instance has its own unit, user and configuration, and requires TLS and a generated password.
    options:
      relays_state:
        description: With V(absent), the relays are removed. Without C(--limit), the servers follow the last relay.
        type: str
        choices: [present, absent]
        default: present
      relays_address:
        description: The host name or IP address at which hosts reach a relay. By default, its C(ansible_host).
        type: str
      relays_port:
        description: The port of a relay.
        type: int
        default: 7444
      relays_cache_dir:
        description: The directory in which a relay creates its cache, C(gpufleet-relay).
        type: str
        default: /var/cache
      relays_cache_size:
        description: The size, in V(m) or V(g), above which a relay evicts the least recently used data.
        type: str
        default: 20g
      relays_server:
        description: The host that serves the store. One other than the controller must have the store mounted.
        type: str
        default: localhost
      relays_server_address:
        description:
          - The host name or IP address at which relays and hosts reach the server.
          - By default, the controller's address on its route to the first relay, or another server's C(ansible_host).
        type: str
      relays_server_port:
        description: The port of the store's server.
        type: int
        default: 7443
      relays_store_dir:
        description: The absolute path of the store on the server, if it differs from that on the controller.
        type: str
      relays_export_dir:
        description: The absolute path of a directory on the server, which researchers can read with a separate password.
        type: str
      relays_export_port:
        description: The port at which that directory is served.
        type: int
        default: 7445
      relays_rotate:
        description: The passwords to replace in this run, along with the TLS keys. Set it with C(-e).
        type: list
        elements: str
        choices: [hosts, researchers]
        default: []
