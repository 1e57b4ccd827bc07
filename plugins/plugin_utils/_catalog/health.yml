---
# The rules of health.yml. docs/reference/health.md describes their keys and the metrics.
timeout_seconds: 40  # for all queries of the driver; eight GPUs without persistence mode take half of this to start
rate_window_seconds: 60

rules:
  # The driver
  driver_absent:
    when: {driver: [absent], gpu_count: {above: 0}}
    severity: warning
    action: install
    evidence: its $gpu_count GPU(s) were not read, since the driver's library libnvidia-ml.so.1 is not installed
  driver_not_loaded: {when: {driver: [not_loaded], gpu_count: {above: 0}}, action: reboot, evidence: the driver is not loaded}
  driver_mismatch: {when: {driver: [mismatch]}, action: reboot, evidence: the loaded driver is not the installed one}
  driver_hung: {when: {driver: [hung]}, action: reboot, evidence: the driver gave $error}
  driver_error: {when: {driver: [error], gpu_count: {above: 0}}, action: reboot, evidence: the driver reports $error}

  # Whole GPUs
  gpu_unlisted: {when: {listed: [0]}, action: reboot, evidence: "it is on the PCI bus, but the driver does not list it"}
  gpu_lost: {when: {nvml_error: [15]}, action: reboot, evidence: it has fallen off the bus}
  gpu_reset_required: {when: {nvml_error: [16]}, action: reset, evidence: the driver requires a reset}
  gpu_power_cable: {when: {nvml_error: [8]}, action: diagnose, evidence: a power cable is not attached}
  gpu_inforom: {when: {nvml_error: [14]}, action: replace, evidence: its InfoROM is corrupt}
  gpu_error: {when: {nvml_error: {above: 0}}, fallback: true, action: reboot, evidence: the driver reports $error}
  recovery_reset:
    when: {recovery_action: [1, 3, 4]}
    action: reset
    evidence: the driver asks for recovery action $recovery_action
  recovery_reboot: {when: {recovery_action: [2]}, action: reboot, evidence: the driver asks for a reboot}

  # Memory
  ecc_uncorrected:
    when: {ecc_uncorrected: {above: 0}}
    action: reset
    evidence: $ecc_uncorrected uncorrected ECC error(s) since its last reset
  ecc_corrected:
    when: {ecc_corrected: {above: 10000}}
    severity: warning
    action: diagnose
    evidence: $ecc_corrected corrected ECC errors since its last reset
  sram_threshold: {when: {sram_threshold_exceeded: [1]}, action: replace, evidence: its SRAM errors exceed NVIDIA's threshold}
  rows_pending: {when: {rows_pending: [1]}, action: reset, evidence: a faulty memory row waits to be remapped}
  rows_failed: {when: {rows_failed: [1]}, action: replace, evidence: a faulty memory row could not be remapped}
  rows_exhausted:
    when: {rows_uncorrected: {above: 511}}
    action: replace
    evidence: $rows_uncorrected memory rows were remapped after uncorrected errors
  pages_pending: {when: {pages_pending: [1]}, action: reset, evidence: a faulty memory page waits to be retired}
  pages_exhausted: {when: {pages_retired: {above: 62}}, action: replace, evidence: $pages_retired memory pages are retired}

  # PCIe. A virtual machine or a riser may give every GPU fewer lanes, so only an unequal link is a fault.
  pcie_width:
    when: {pcie_width: {below: $pcie_max_width}, best_pcie_width: {above: $pcie_width}}
    needs_load: true
    action: diagnose
    evidence: its PCIe link has $pcie_width of $pcie_max_width lanes
  pcie_width_all:
    when: {pcie_width: {below: $pcie_max_width, equals: $best_pcie_width}}
    severity: warning
    action: diagnose
    evidence: its PCIe link has $pcie_width of $pcie_max_width lanes, and no GPU of this host has more
  pcie_replays:
    when: {pcie_replays_per_minute: {above: 0.06 * $pcie_gigatransfers}}
    needs_load: true
    action: diagnose
    evidence: $pcie_replays_per_minute PCIe replays per minute

  # Clocks. Idling and the power cap are normal.
  throttle_thermal:
    when: {throttle_reasons: {bits: 0x40}}
    needs_load: true
    action: diagnose
    evidence: the hardware has cut its clocks at $temperature C
  throttle_power_brake: {when: {throttle_reasons: {bits: 0x80}}, needs_load: true, action: diagnose, evidence: the power supply has cut its clocks}
  throttle_hardware: {when: {throttle_reasons: {bits: 0x8, no_bits: 0xc0}}, needs_load: true, action: diagnose, evidence: the hardware has cut its clocks}
  throttle_temperature:
    when: {throttle_reasons: {bits: 0x20}}
    severity: warning
    action: diagnose
    evidence: the driver has lowered its clocks at $temperature C

  # NVLink. A PCIe card without a bridge has no active link.
  nvlink_down:
    when: {nvlinks: {above: 0, below: $best_nvlinks}}
    action: reset
    evidence: "$nvlinks of $best_nvlinks NVLinks are active; inactive: $inactive_nvlinks"
  nvlink_isolated:
    when: {nvlinks: {equals: 0, below: $best_nvlinks}, nvswitch: [1]}
    action: reset
    evidence: none of its NVLinks is active
  nvlink_errors:
    when: {nvlink_crc_errors_per_minute: {above: 6000}}
    needs_load: true
    action: diagnose
    evidence: $nvlink_crc_errors_per_minute NVLink CRC errors per minute
  fabric_manager: {when: {fabric_manager: [0], driver: [ok]}, action: restart_service, evidence: nvidia-fabricmanager is not running}
  fabric_unregistered:
    when: {fabric_state: [1, 2]}
    action: restart_service
    evidence: nvidia-fabricmanager has not registered it with the NVLink fabric
  fabric_error:
    when: {fabric_state: [3], fabric_status: {above: 0}}
    action: reset
    evidence: its registration with the NVLink fabric failed with status $fabric_status

  # The kernel log. `age` is in seconds.
  xid_job:
    when: {xid: [8, 11, 13, 25, 31, 32, 68, 69, 80, 94], age: &one_hour {below: 3600}}
    severity: warning
    action: restart_job
    evidence: &xid "Xid $xid ($count time(s), last $age s ago): $message"
  xid_harmless: {when: {xid: [43, 45, 63, 92, 93, 121, 137]}, severity: ignore, action: diagnose, evidence: *xid}
  xid_reset:
    when: {xid: [46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 154, 155, 156, 158], age: &one_day {below: 86400}}
    action: reset
    evidence: *xid
  xid_reboot: {when: {xid: [79], age: *one_day}, action: reboot, evidence: *xid}
  xid_hardware:
    when: {xid: [48, 54, 74, 144, 145, 146, 147, 148, 149, 150, 171, 172], nonfatal: [0], age: *one_day}
    action: diagnose
    evidence: *xid
  xid_other: {when: {xid: {above: 0}, age: *one_hour}, fallback: true, severity: warning, action: diagnose, evidence: *xid}
  sxid_fatal:
    when: {sxid: {above: 0}, message: {starts_with: fatal}, age: *one_day}
    action: reboot
    evidence: &sxid "SXid $sxid ($count time(s), last $age s ago): $message"
  sxid_other: {when: {sxid: {above: 0}, age: *one_hour}, fallback: true, severity: warning, action: diagnose, evidence: *sxid}

  # InfiniBand
  infiniband_no_subnet:
    when: {physical_state: [LinkUp], port_state: [INIT, ARMED]}
    severity: warning
    action: diagnose
    evidence: its link is up, but no subnet manager has activated it
  infiniband_flapping:
    when: {link_downed_per_minute: {above: 0.05}}
    severity: warning
    action: diagnose
    evidence: its link goes down $link_downed_per_minute times per minute

  # Against the host's peers
  gpu_count:
    when: {gpu_count: {below: $expected_gpu_count}}
    action: reboot
    evidence: it has $gpu_count GPU(s), and $expected_gpu_count are expected
  nvlink_count:
    when: {nvlinks_per_gpu: {above: 0, below: $expected_nvlinks_per_gpu}}
    action: reboot
    evidence: its GPUs have $nvlinks_per_gpu active NVLinks, and $expected_nvlinks_per_gpu are expected
  nvlink_none:  # only a host with NVSwitches has `fabric_manager`
    when: {nvlinks_per_gpu: {equals: 0, below: $expected_nvlinks_per_gpu}, fabric_manager: [1]}
    action: reboot
    evidence: its GPUs have no active NVLink, and $expected_nvlinks_per_gpu are expected
  infiniband_ports:
    when: {infiniband_ports: {below: $expected_infiniband_ports}}
    action: diagnose
    evidence: it has $infiniband_ports active InfiniBand port(s), and $expected_infiniband_ports are expected ($ports)
  infiniband_rate:
    when: {infiniband_rate: {below: $expected_infiniband_rate}, infiniband_ports: {equals: $expected_infiniband_ports}}
    action: diagnose
    evidence: its InfiniBand ports total $infiniband_rate Gb/s, and $expected_infiniband_rate are expected ($ports)

  # Services. Those that are named here are read.
  service_down:
    when: {service: [nvidia-imex, h2o3], running: [0]}
    action: restart_service
    evidence: its state is $state
  helper_down:
    when: {service: [nvidia-persistenced, nvidia-dcgm, nvidia-dcgm-exporter], running: [0]}
    severity: warning
    action: restart_service
    evidence: its state is $state
  boot_unit_failed:
    when: {service: [gpufleet-gpu-config, gpufleet-peermem], state: [failed]}
    severity: warning
    action: restart_service
    evidence: it failed, so its settings may be missing
  h2o_cluster: {when: {cluster_healthy: [0]}, action: restart_service, evidence: $error}

# The GPU metrics that the report plots.
metrics:
  temperature: {label: Temperature, unit: C, rules: [throttle_thermal, throttle_temperature]}
  ecc_corrected: {label: Corrected ECC errors, unit: "", rules: [ecc_corrected]}
  pcie_replays_per_minute: {label: PCIe replays, unit: per minute, rules: [pcie_replays]}
  nvlink_crc_errors_per_minute: {label: NVLink CRC errors, unit: per minute, rules: [nvlink_errors]}
