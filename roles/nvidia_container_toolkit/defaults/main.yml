---
nvidia_container_toolkit_version: ""
nvidia_container_toolkit_engines: []
nvidia_container_toolkit_default_runtime: false
